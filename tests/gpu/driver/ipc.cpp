// Sharing device memory between processes.
#include "support/support.h"

using namespace gputest;

namespace {

CUipcMemHandle handle_of(CUdeviceptr memory) {
  CUipcMemHandle handle{};
  MUST(cuIpcGetMemHandle(&handle, memory));
  return handle;
}

CUdeviceptr open_handle(const CUipcMemHandle& handle) {
  CUdeviceptr memory = 0;
  MUST(cuIpcOpenMemHandle(&memory, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  return memory;
}

void expect_a_kernel_to_write_to_another_process(CUdevice writer) {
  const Child child([&](const Link& link) {
    const auto handle = link.receive<CUipcMemHandle>();
    use_device(writer);
    const CUdeviceptr memory = open_handle(handle);
    MUST_GIVE(word_at(memory), 1);
    const TestKernels kernels;
    kernels.fill(pointer(memory), kBlockBytes / 4, 2U);
    MUST(cuCtxSynchronize());
    MUST(cuIpcCloseMemHandle(memory));
  });
  int reachable = writer == 0;
  if (writer > 0 && writer < device_count()) MUST(cuDeviceCanAccessPeer(&reachable, writer, 0));
  if (!reachable) cr_skip_test("needs two GPUs with peer access");
  use_device();
  const CUdeviceptr memory = device_words(1);
  child.link.send(handle_of(memory));
  cr_assert_eq(child.finish(), 0);
  cr_assert_eq(word_at(memory + kBlockBytes - 4), 2U);
}

}  // namespace

TestSuite(ipc, .timeout = 60);

Test(ipc, a_process_on_the_same_gpu_writes_through_a_handle) {
  expect_a_kernel_to_write_to_another_process(0);
}

Test(ipc, a_process_on_a_peer_gpu_writes_through_a_handle) {
  expect_a_kernel_to_write_to_another_process(1);
}

Test(ipc, a_process_cannot_open_its_own_handle) {
  use_device();
  const CUipcMemHandle handle = handle_of(device_memory());
  CUdeviceptr memory = 0;
  cr_assert_neq(cuIpcOpenMemHandle(&memory, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                CUDA_SUCCESS);
}

Test(ipc, opening_twice_gives_one_mapping_that_takes_two_closes) {
  const Child child([](const Link& link) {
    use_device();
    const auto handle = link.receive<CUipcMemHandle>();
    const CUdeviceptr memory = open_handle(handle);
    MUST_GIVE(open_handle(handle) == memory, true);
    MUST(cuIpcCloseMemHandle(memory));
    MUST_GIVE(word_at(memory), 4);
    MUST(cuIpcCloseMemHandle(memory));
    MUST_GIVE(cuIpcCloseMemHandle(memory) != CUDA_SUCCESS, true);
  });
  use_device();
  child.link.send(handle_of(device_words(4)));
  cr_assert_eq(child.finish(), 0);
}

Test(ipc, new_memory_gets_a_new_handle) {
  use_device();
  const CUdeviceptr first = device_memory();
  const CUipcMemHandle old_handle = handle_of(first);
  MUST(cuMemFree(first));
  const CUipcMemHandle new_handle = handle_of(device_memory());
  cr_assert_arr_neq(old_handle.reserved, new_handle.reserved, sizeof old_handle);
}
