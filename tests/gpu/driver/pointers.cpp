// How each kind of memory answers the one query that the library makes.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <thread>
#include <vector>

#include "support/support.h"

using namespace gputest;

namespace {

struct Facts {
  unsigned type;
  unsigned managed;
  CUcontext context;
  int ordinal;
  CUmemoryPool pool;
  unsigned long long buffer_id;
  CUdeviceptr start;
  std::size_t bytes;
  unsigned exportable;
};

Facts facts_of(CUdeviceptr memory) {
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_CONTEXT,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                        CU_POINTER_ATTRIBUTE_BUFFER_ID,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
  Facts f{};
  std::array<void*, attributes.size()> data{&f.type,    &f.managed, &f.context,
                                            &f.ordinal, &f.pool,    &f.buffer_id,
                                            &f.start,   &f.bytes,   &f.exportable};
  MUST(cuPointerGetAttributes(attributes.size(), attributes.data(), data.data(), memory));
  return f;
}

void expect_device_memory_that_cannot_be_exported(CUdeviceptr memory) {
  const Facts facts = facts_of(memory);
  cr_assert_eq(facts.type, CU_MEMORYTYPE_DEVICE);
  cr_assert_eq(facts.ordinal, 0);
  cr_assert_not(facts.exportable);
  CUipcMemHandle handle{};
  cr_assert_neq(cuIpcGetMemHandle(&handle, memory), CUDA_SUCCESS);
}

void start() { use_device(); }

}  // namespace

TestSuite(pointers, .init = start, .timeout = 60);

Test(pointers, pageable_memory_has_type_0_and_fails_the_singular_query) {
  const std::vector<char> heap(64);
  cr_assert_eq(facts_of(address(heap.data())).type, 0U);
  unsigned type = 0;
  cr_assert_eq(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address(heap.data())),
               CUDA_ERROR_INVALID_VALUE);
}

Test(pointers, device_memory_names_its_context_and_range_from_any_address_in_it) {
  const CUdeviceptr memory = device_memory();
  const Facts facts = facts_of(memory + 1001);
  cr_assert_eq(facts.type, CU_MEMORYTYPE_DEVICE);
  cr_assert_eq(facts.context, current_context());
  cr_assert(facts.exportable && !facts.managed && !facts.pool);
  cr_assert(facts.start == memory && facts.bytes == kBlockBytes);
}

Test(pointers, a_thread_without_a_context_gets_the_same_answer) {
  const CUdeviceptr memory = device_memory();
  Facts facts{};
  std::thread([&] { facts = facts_of(memory); }).join();
  cr_assert_eq(facts.type, CU_MEMORYTYPE_DEVICE);
  cr_assert_eq(facts.context, current_context());
}

Test(pointers, freed_memory_is_unknown_and_its_buffer_id_never_returns) {
  const CUdeviceptr first = device_memory();
  const unsigned long long id = facts_of(first).buffer_id;
  MUST(cuMemFree(first));
  cr_assert_eq(facts_of(first).type, 0U);
  cr_assert_neq(facts_of(device_memory()).buffer_id, id);
}

Test(pointers, managed_memory_is_device_memory_with_a_flag) {
  const CUdeviceptr memory = managed_memory();
  expect_device_memory_that_cannot_be_exported(memory);
  cr_assert(facts_of(memory).managed);
}

Test(pointers, pool_memory_has_a_pool_and_no_context) {
  const CUdeviceptr memory = pool_memory();
  expect_device_memory_that_cannot_be_exported(memory);
  cr_assert_not_null(facts_of(memory).pool);
  cr_assert_null(facts_of(memory).context);
}

Test(pointers, vmm_memory_has_no_context_and_is_usable_across_its_chunks) {
  std::size_t chunk = 0;
  const CUdeviceptr memory = vmm_memory(chunk);
  expect_device_memory_that_cannot_be_exported(memory + chunk);
  cr_assert(!facts_of(memory).context && !facts_of(memory).pool);

  TestKernels().fill(pointer(memory), 2 * chunk, std::uint8_t{0x11});
  cr_assert_eq(word_at(memory + chunk - 2), 0x11111111U);
}

Test(pointers, pinned_memory_has_type_host) {
  cr_assert_eq(facts_of(address(pinned_word())).type, CU_MEMORYTYPE_HOST);
}

Test(pointers, a_shared_memory_file_can_be_registered_and_written_by_a_kernel) {
  const int file = memfd_create("test", 0);
  MUST(ftruncate(file, kBlockBytes));
  void* shared = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  MUST(cuMemHostRegister(shared, kBlockBytes, CU_MEMHOSTREGISTER_DEVICEMAP));
  cr_assert_eq(facts_of(address(shared)).type, CU_MEMORYTYPE_HOST);
  cr_assert_eq(cuMemHostRegister(shared, kBlockBytes, 0),
               CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);

  CUdeviceptr on_device = 0;
  MUST(cuMemHostGetDevicePointer(&on_device, shared, 0));
  const TestKernels kernels;
  kernels.fill(pointer(on_device), 1, 9U);
  MUST(cuCtxSynchronize());
  cr_assert_eq(*static_cast<unsigned*>(shared), 9U);

  MUST(cuMemHostUnregister(shared));
  cr_assert_eq(facts_of(address(shared)).type, 0U);
}

Test(pointers, a_reset_forgets_allocations_and_registrations) {
  const CUdeviceptr memory = device_memory();
  std::vector<char> heap(4096);
  MUST(cuMemHostRegister(heap.data(), heap.size(), 0));
  MUST(cuDevicePrimaryCtxReset(0));
  use_device();
  cr_assert_eq(facts_of(memory).type, 0U);
  cr_assert_eq(facts_of(address(heap.data())).type, 0U);
  MUST(cuMemHostRegister(heap.data(), heap.size(), 0));
  MUST(cuMemHostUnregister(heap.data()));
}
