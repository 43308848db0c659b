// Mistakes that a real GPU punishes, or may, are punished here.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include "simulator/simulated.h"
#include "single_launch/all_ranks.h"

using namespace gputest;

void gputest::expect_death(int signal, const std::string& message,
                           const std::function<void()>& mistake) {
  const int output = memfd_create("stderr", 0);
  const Child child([&](const Link&) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(output, STDERR_FILENO);
    mistake();
  });
  const int status = child.finish();
  std::array<char, 4096> printed{};
  cr_assert(pread(output, printed.data(), printed.size() - 1, 0) >= 0);
  cr_assert_eq(status, 128 + signal, "status %d after: %s", status, printed.data());
  cr_assert(std::string(printed.data()).find(message) != std::string::npos, "it printed: %s",
            printed.data());
}

namespace {

void fill_and_wait(CUdeviceptr memory, std::size_t bytes) {
  const TestKernels kernels;
  kernels.fill(pointer(memory), bytes, char{1});
  MUST(cuCtxSynchronize());
}

// Tells a crash in the mistake from one in the steps before it.
void ready() { std::fputs("ready", stderr); }

}  // namespace

TestSuite(strictness, .timeout = 20);

Test(strictness, the_host_cannot_touch_device_memory) {
  expect_death(SIGSEGV, "ready", [] {
    use_device();
    const CUdeviceptr memory = device_words(1);
    ready();
    MUST_GIVE(*static_cast<volatile int*>(pointer(memory)), 1);
  });
}

Test(strictness, a_store_past_the_end_crashes) {
  expect_death(SIGSEGV, "ready", [] {
    use_device();
    const CUdeviceptr memory = device_memory(1024);
    device_memory();
    fill_and_wait(memory, 1024);
    ready();
    fill_and_wait(memory, 1025);
  });
}

Test(strictness, a_store_into_the_padding_is_found_when_the_memory_is_freed) {
  expect_death(SIGABRT, "wrote just outside the 1000 bytes", [] {
    use_device();
    const CUdeviceptr memory = device_memory(1000);
    fill_and_wait(memory, 1001);
    cuMemFree(memory);
  });
}

Test(strictness, a_kernel_cannot_reach_pageable_memory) {
  expect_death(SIGABRT, "can't reach", [] {
    use_device();
    char pageable = 0;
    fill_and_wait(address(&pageable), 1);
  });
}

Test(strictness, a_kernel_reaches_another_gpu_only_with_peer_access) {
  expect_death(SIGABRT, "readysimulator", [] {
    CUcontext owner = use_device(1);
    const CUdeviceptr memory = device_memory();
    use_device(0);
    MUST(cuCtxEnablePeerAccess(owner, 0));
    fill_and_wait(memory, 1);
    MUST(cuCtxDisablePeerAccess(owner));
    ready();
    fill_and_wait(memory, 1);
  });
}

Test(strictness, memory_starts_poisoned_and_its_address_is_reused) {
  use_device();
  const CUdeviceptr first = device_words(0);
  MUST(cuMemFree(first));
  cr_assert_eq(device_memory(), first);
  cr_assert_eq(word_at(first), 0xA5A5A5A5U);
  cr_assert_eq(cuMemsetD8(first + 1, 0, kBlockBytes), CUDA_ERROR_INVALID_VALUE);
}

Test(strictness, a_pageable_upload_is_not_always_complete_when_it_returns) {
  setenv("SIM_DELAY_US", "5000", 1);
  use_device();
  const CUdeviceptr memory = device_words(0);
  CUstream unordered = new_stream();
  unsigned value = 1;
  for (; value < 100; ++value) {
    MUST(cuMemcpyHtoD(memory, &value, sizeof value));
    if (word_at(memory, unordered) != value) break;
  }
  cr_assert_lt(value, 100U);
  cr_assert_eq(word_at(memory), value);
}

Test(strictness, a_lazy_first_launch_waits_for_running_kernels) {
  use_device();
  const TestKernels lazy(TestKernels::Loading::lazy);
  Gate gate(lazy, new_stream());
  cr_assert(gate.holds_up([&] { lazy.fill(pointer(device_memory()), 1, 1, new_stream()); }));
}

Test(strictness, allocation_can_be_made_to_wait_for_running_kernels) {
  setenv("SIM_ALLOCATION_WAITS", "1", 1);
  use_device();
  const TestKernels kernels;
  Gate gate(kernels, new_stream());
  cr_assert(gate.holds_up([] { device_memory(); }));
}

Test(strictness, blocking_launches_end_before_they_return) {
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  use_device();
  unsigned* word = pinned_word();
  const TestKernels kernels;
  kernels.fill(word, 1, 1U, nullptr, std::chrono::milliseconds(20));
  cr_assert_eq(*word, 1U);
}

Test(strictness, handles_end_with_a_reset_and_their_use_is_counted) {
  use_device();
  CUstream stream = new_stream();
  MUST(cuDevicePrimaryCtxReset(0));
  use_device();
  cr_assert_eq(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
  cr_assert_eq(state().invalid_handles, 1U);
}

Test(strictness, a_process_with_a_running_kernel_exits_with_its_own_status) {
  const Child child([](const Link&) {
    use_device();
    const TestKernels kernels;
    kernels.hold(pinned_word());
    std::exit(42);
  });
  cr_assert_eq(child.finish(), 42);
}

Test(strictness, a_cooperative_launch_must_fit_on_the_gpu) {
  use_device();
  int multiprocessors = 0;
  MUST(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  MUST(cuModuleLoadData(&module, "\177ELF"));
  MUST(cuModuleGetFunction(&function, module, "all_ranks_ring"));
  single_launch::AllRanks<pmpiaccel::kernels::SlicedArgs> nothing{.blocks_per_rank = 1};
  void* parameters[] = {&nothing};
  const auto launch = [&](unsigned blocks) {
    return cuLaunchCooperativeKernel(function, blocks, 1, 1, 1, 1, 1, 0, nullptr, parameters);
  };
  MUST_GIVE(launch(multiprocessors + 1), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  MUST(launch(multiprocessors));
  MUST(cuCtxSynchronize());
}
