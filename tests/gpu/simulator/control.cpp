// Faults, counts and settings.
#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "simulator/simulated.h"

using namespace gputest;

namespace {

const auto fail = SIM_FUNCTION(sim_fail);
const auto calls = SIM_FUNCTION(sim_calls);

CUresult try_to_allocate(std::size_t bytes = 1) {
  CUdeviceptr memory = 0;
  return cuMemAlloc(&memory, bytes);
}

int link_fact(CUdevice_P2PAttribute attribute, CUdevice peer) {
  int value = -1;
  MUST(cuDeviceGetP2PAttribute(&value, attribute, 0, peer));
  return value;
}

// Has a child, with this variable set, export memory of its last GPU. It frees it when told to.
Child exporter(const char* variable, const char* value) {
  return Child([=](const Link& link) {
    setenv(variable, value, 1);
    use_device(device_count() - 1);
    const CUdeviceptr memory = device_memory();
    CUipcMemHandle handle{};
    MUST(cuIpcGetMemHandle(&handle, memory));
    link.send(handle);
    link.receive<bool>();
    MUST(cuMemFree(memory));
  });
}

CUresult open_from(const Child& child, CUdeviceptr& memory) {
  use_device();
  return cuIpcOpenMemHandle(&memory, child.link.receive<CUipcMemHandle>(),
                            CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

}  // namespace

TestSuite(control, .timeout = 20);

Test(control, a_fault_strikes_the_nth_call_once_or_until_it_is_lifted) {
  use_device();
  fail("cuMemAlloc", 2, kSimOnce, 0);
  for (const CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS}) {
    cr_assert_eq(try_to_allocate(), expected);
  }
  fail("cuMemAlloc", 1, kSimAlways, CUDA_ERROR_UNKNOWN);
  cr_assert(try_to_allocate() == CUDA_ERROR_UNKNOWN && try_to_allocate() == CUDA_ERROR_UNKNOWN);
  fail("cuMemAlloc", 1, kSimNever, 0);
  cr_assert_eq(try_to_allocate(), CUDA_SUCCESS);
  cr_assert_eq(calls("cuMemAlloc"), 6U);
  cr_assert_eq(SIM_FUNCTION(sim_faults)("cu*"), 3U);
  cr_assert_eq(state().device_bytes, 3U);
}

Test(control, system_calls_fail_only_on_the_librarys_segment) {
  const int segment = memfd_create("pmpiaccel", 0);
  for (const char* call : {"memfd_create", "mmap", "open"}) fail(call, 1, kSimAlways, EPERM);
  const int other = memfd_create("other", 0);
  const auto maps = [](int file) {
    return mmap(nullptr, 1, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED;
  };
  const auto opens = [](int file) {
    return open(("/proc/self/fd/" + std::to_string(file)).c_str(), O_RDWR) >= 0;
  };
  cr_assert(maps(other) && opens(other));
  cr_assert(!maps(segment) && !opens(segment));
  cr_assert(memfd_create("pmpiaccel", 0) == -1 && errno == EPERM);
}

Test(control, resources_and_copied_bytes_are_counted) {
  cr_assert_not(state().initialized);
  use_device(1);
  const TestKernels kernels;
  const CUdeviceptr memory = device_memory(100);
  unsigned* pinned = pinned_word();
  MUST(cuMemcpyAsync(memory, address(pinned), 3, new_stream()));
  MUST(cuMemcpyDtoD(memory + 50, memory + 10, 20));
  word_at(memory + 10);
  new_event();
  SimState now = state();
  cr_assert(now.initialized && now.contexts[0] == 0 && now.contexts[1] == 1);
  cr_assert(now.host_to_device_bytes == 3 && now.device_to_device_bytes == 20);
  cr_assert(now.device_to_host_bytes == 4 && now.pageable_bytes == 4);
  cr_assert(now.device_bytes == 100 && now.pinned_bytes == 4);
  cr_assert(now.streams == 1 && now.events == 1 && now.modules == 1);
  MUST(cuDevicePrimaryCtxReset(1));
  now = state();
  cr_assert_eq(now.contexts[1] + now.device_bytes + now.pinned_bytes + now.streams + now.events +
                   now.modules,
               0U);
}

Test(control, a_mapping_names_its_gpu_and_shows_when_the_exporter_frees) {
  const Child child = exporter("SIM_GPUS", "2");
  CUdeviceptr memory = 0;
  MUST(open_from(child, memory));
  cr_assert(state().mapped_gpus == 0b10 && state().freed_but_mapped_bytes == 0);
  child.link.send(true);
  cr_assert_eq(child.finish(), 0);
  cr_assert_eq(state().freed_but_mapped_bytes, kBlockBytes);
  MUST(cuIpcCloseMemHandle(memory));
  cr_assert_eq(state().ipc_mappings, 0U);
}

Test(control, handles_of_other_nodes_and_unreachable_gpus_are_refused) {
  setenv("SIM_PEERS", "-", 1);
  const Child far = exporter("SIM_NODE", "1");
  const Child unlinked = exporter("SIM_NODE", "0");
  CUdeviceptr memory = 0;
  cr_assert_eq(open_from(far, memory), CUDA_ERROR_INVALID_VALUE);
  cr_assert_eq(open_from(unlinked, memory), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  for (const Child* child : {&far, &unlinked}) {
    child->link.send(true);
    cr_assert_eq(child->finish(), 0);
  }
}

Test(control, links_follow_the_matrix_through_the_visible_devices) {
  setenv("SIM_GPUS", "4", 1);
  setenv("SIM_PEERS", "-np-,n-pp,pp-n,-pn-", 1);
  setenv("CUDA_VISIBLE_DEVICES", "3,2,1,0,7,1", 1);
  cr_assert_eq(device_count(), 4);
  cr_assert(link_fact(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, 1));
  cr_assert_not(link_fact(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, 2));
  cr_assert_lt(link_fact(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, 1),
               link_fact(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, 2));
  cr_assert_not(link_fact(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 3));
}

Test(control, an_old_driver_lacks_newer_functions) {
  setenv("SIM_DRIVER_VERSION", "12020", 1);
  void* function = &function;
  MUST(cuGetProcAddress("cuFuncLoad", &function, 12020, 0, nullptr));
  cr_assert_null(function);
}

Test(control, a_gpu_runs_out_of_memory) {
  setenv("SIM_MEMORY_MIB", "3", 1);
  use_device();
  cr_assert_eq(try_to_allocate(kBlockBytes), CUDA_SUCCESS);
  cr_assert_eq(try_to_allocate(kBlockBytes), CUDA_ERROR_OUT_OF_MEMORY);
}
