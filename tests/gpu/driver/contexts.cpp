// The identity and life of contexts, and what tells devices apart.
#include <array>
#include <thread>

#include "support/support.h"

using namespace gputest;

namespace {

bool primary_is_active() {
  unsigned flags = 0;
  int active = 0;
  MUST(cuDevicePrimaryCtxGetState(0, &flags, &active));
  return active != 0;
}

}  // namespace

TestSuite(contexts, .timeout = 60);

Test(contexts, retaining_activates_the_primary_context_but_does_not_make_it_current) {
  MUST(cuInit(0));
  cr_assert_not(primary_is_active());
  CUcontext primary = nullptr;
  MUST(cuDevicePrimaryCtxRetain(&primary, 0));
  cr_assert(primary_is_active());
  cr_assert_null(current_context());
  CUdeviceptr memory = 0;
  cr_assert_eq(cuMemAlloc(&memory, 1), CUDA_ERROR_INVALID_CONTEXT);
  MUST(cuDevicePrimaryCtxRelease(0));
  cr_assert_not(primary_is_active());
}

Test(contexts, a_push_and_a_pop_restore_the_applications_context) {
  CUcontext primary = use_device();
  CUcontext own = nullptr;
  MUST(cuCtxCreate(&own, nullptr, 0, 0));
  cr_assert_neq(context_id(own), context_id(primary));
  MUST(cuCtxPushCurrent(primary));
  cr_assert_eq(current_context(), primary);
  MUST(cuCtxPopCurrent(&primary));
  cr_assert_eq(current_context(), own);
}

Test(contexts, a_new_thread_has_no_context) {
  CUcontext seen = use_device();
  std::thread([&] { seen = current_context(); }).join();
  cr_assert_null(seen);
}

Test(contexts, after_a_reset_the_primary_context_has_the_same_handle_and_a_new_id) {
  CUcontext primary = use_device();
  const unsigned long long id = context_id(primary);
  MUST(cuDevicePrimaryCtxReset(0));
  cr_assert_not(primary_is_active());
  unsigned long long id_while_inactive = 0;
  cr_assert(cuCtxGetId(primary, &id_while_inactive) != CUDA_SUCCESS || id_while_inactive != id);
  cr_assert_eq(use_device(), primary);
  cr_assert_neq(context_id(primary), id);
}

Test(contexts, an_event_is_recorded_in_its_own_context_and_awaited_in_any) {
  use_device();
  CUevent event = new_event();
  MUST(cuEventRecord(event, nullptr));
  const CUdeviceptr first = device_words(3);
  CUcontext other = nullptr;
  MUST(cuCtxCreate(&other, nullptr, 0, device_count() - 1));
  CUstream stream = new_stream();
  cr_assert_eq(cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
  MUST(cuStreamWaitEvent(stream, event, 0));

  const CUdeviceptr second = device_memory();
  MUST(cuMemcpyAsync(second, first, kBlockBytes, stream));
  cr_assert_eq(word_at(second + kBlockBytes - 4, stream), 3U);
}

Test(contexts, two_devices_differ_in_uuid_and_bus_id) {
  if (device_count() < 2) cr_skip_test("needs two GPUs");
  std::array<CUuuid, 2> uuids{};
  std::array<std::array<char, 16>, 2> bus_ids{};
  for (const CUdevice device : {0, 1}) {
    MUST(cuDeviceGetUuid(&uuids[device], device));
    MUST(cuDeviceGetPCIBusId(bus_ids[device].data(), bus_ids[device].size(), device));
  }
  cr_assert_arr_neq(uuids[0].bytes, uuids[1].bytes, sizeof(CUuuid));
  cr_assert_str_neq(bus_ids[0].data(), bus_ids[1].data());
}

Test(contexts, a_device_is_not_its_own_peer) {
  MUST(cuInit(0));
  int value = 1;
  MUST(cuDeviceCanAccessPeer(&value, 0, 0));
  cr_assert_eq(value, 0);
  cr_assert_eq(cuDeviceGetP2PAttribute(&value, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 0, 0),
               CUDA_ERROR_INVALID_DEVICE);
}
