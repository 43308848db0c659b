// What is ordered after what, and which calls wait.
#include <array>
#include <vector>

#include "support/support.h"

using namespace gputest;

namespace {

// All is made before a gate closes, since on a real GPU making things may wait for kernels.
struct Scene {
  CUcontext context = use_device();
  TestKernels kernels;
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  CUstream free = new_stream();
  CUevent event = new_event();
  CUdeviceptr memory = device_words(1);
  unsigned* pinned = pinned_word();
};

}  // namespace

TestSuite(streams, .timeout = 60);

Test(streams, a_blocking_stream_follows_the_legacy_stream_and_a_nonblocking_one_does_not) {
  const Scene s;
  Gate gate(s.kernels, CU_STREAM_LEGACY);
  s.kernels.fill(pointer(s.memory), 1, 2U, s.blocking);
  MUST(cuMemcpyAsync(address(s.pinned), s.memory, 4, s.free));
  MUST(cuStreamSynchronize(s.free));
  cr_assert_eq(*s.pinned, 1U);
  cr_assert(gate.holds_up([&] { MUST(cuStreamSynchronize(s.blocking)); }));
  cr_assert_eq(word_at(s.memory), 2U);
}

Test(streams, the_legacy_stream_is_busy_while_a_blocking_stream_is) {
  const Scene s;
  Gate gate(s.kernels, s.blocking);
  cr_assert_eq(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
  MUST(cuEventRecord(s.event, CU_STREAM_LEGACY));
  cr_assert(gate.holds_up([&] { MUST(cuEventSynchronize(s.event)); }));
  cr_assert_eq(cuStreamQuery(CU_STREAM_LEGACY), CUDA_SUCCESS);
}

Test(streams, the_legacy_stream_follows_the_per_thread_stream) {
  const Scene s;
  Gate gate(s.kernels, CU_STREAM_PER_THREAD);
  MUST(cuEventRecord(s.event, CU_STREAM_LEGACY));
  cr_assert(gate.holds_up([&] { MUST(cuEventSynchronize(s.event)); }));
}

Test(streams, only_a_context_event_covers_nonblocking_streams) {
  const Scene s;
  Gate gate(s.kernels, s.free);
  MUST(cuEventRecord(s.event, CU_STREAM_LEGACY));
  MUST(cuEventSynchronize(s.event));
  MUST(cuCtxRecordEvent(s.context, s.event));
  cr_assert_eq(cuEventQuery(s.event), CUDA_ERROR_NOT_READY);
  cr_assert(gate.holds_up([&] { MUST(cuCtxSynchronize()); }));
  MUST(cuEventSynchronize(s.event));
}

Test(streams, an_event_carries_the_legacy_streams_order_to_a_nonblocking_stream) {
  const Scene s;
  cr_assert_eq(cuEventQuery(s.event), CUDA_SUCCESS, "an event that was never recorded is complete");
  s.kernels.fill(pointer(s.memory), 1, 2U, CU_STREAM_LEGACY, std::chrono::milliseconds(50));
  MUST(cuEventRecord(s.event, CU_STREAM_LEGACY));
  MUST(cuStreamWaitEvent(s.free, s.event, 0));
  cr_assert_eq(word_at(s.memory, s.free), 2U);
}

Test(streams, a_fill_and_a_copy_within_the_device_return_before_they_run) {
  const Scene s;
  Gate gate(s.kernels, CU_STREAM_LEGACY);
  MUST(cuMemsetD32(s.memory, 2, 1));
  MUST(cuMemcpyDtoD(s.memory + 4, s.memory, 4));
  cr_assert_eq(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
  gate.open();
  cr_assert_eq(word_at(s.memory + 4), 2U);
}

Test(streams, a_pageable_source_may_be_changed_once_the_call_returns) {
  const Scene s;
  std::vector<unsigned> source(kBlockBytes / 4, 2);
  MUST(cuMemcpyAsync(s.memory, address(source.data()), kBlockBytes, s.free));
  source.back() = 3;
  cr_assert_eq(word_at(s.memory + kBlockBytes - 4, s.free), 2U);
}

Test(streams, freeing_waits_for_a_running_kernel) {
  const Scene s;
  Gate gate(s.kernels, s.free);
  cr_assert(gate.holds_up([&] { MUST(cuMemFree(s.memory)); }));
}

Test(streams, a_kernel_that_was_loaded_ahead_starts_beside_a_running_one) {
  const Scene s;
  const Gate gate(s.kernels, s.blocking);
  s.kernels.fill(s.pinned, 1, 2U, s.free);
  MUST(cuStreamSynchronize(s.free));
  cr_assert_eq(*s.pinned, 2U);
}

Test(streams, a_pitched_copy_of_unified_addresses_skips_the_gaps) {
  const Scene s;
  const std::array<unsigned, 2> packed{7, 8};
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = address(packed.data()),
                           .srcPitch = 4,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = s.memory,
                           .dstPitch = 8,
                           .WidthInBytes = 4,
                           .Height = 2};
  MUST(cuMemcpy2DAsync(&copy, s.free));
  cr_assert_eq(word_at(s.memory, s.free), 7U);
  cr_assert_eq(word_at(s.memory + 4, s.free), 1U);
  cr_assert_eq(word_at(s.memory + 8, s.free), 8U);
}

Test(streams, kernels_copy_and_compare_unaligned_bytes) {
  const Scene s;
  const CUdeviceptr other = device_words(0);
  const CUdeviceptr differences = device_words(0);
  s.kernels.copy(pointer(other + 1), pointer(s.memory + 1), kBlockBytes - 9);
  s.kernels.compare(pointer(other), pointer(s.memory), kBlockBytes,
                    static_cast<std::uint64_t*>(pointer(differences)));
  cr_assert_eq(word_at(differences), 3U, "the first word and the last two were not copied");
}
