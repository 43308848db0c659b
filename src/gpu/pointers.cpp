#include "gpu/pointers.h"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>

#include "base/names.h"
#include "gpu/driver.h"

namespace pmpiaccel::gpu {
namespace {

Range find_static_data() {
  Range range;
  // The program comes first. Its last loaded segment holds .data and .bss.
  dl_iterate_phdr(
      [](dl_phdr_info* program, std::size_t, void* found) {
        for (int i = 0; i < program->dlpi_phnum; ++i) {
          const auto& segment = program->dlpi_phdr[i];
          const std::uintptr_t begin = program->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_LOAD)
            *static_cast<Range*>(found) = {begin, begin + segment.p_memsz};
        }
        return 1;
      },
      &range);
  return range;
}

// Field 47 of proc(5)'s stat. Field 2, the program's name in brackets, may hold anything.
std::uintptr_t find_heap_start() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  fields.imbue(std::locale::classic());
  std::string skipped;
  for (int field = 3; field < 47; ++field) fields >> skipped;
  std::uintptr_t start = 0;
  return fields >> start && start != 0 ? start : UINTPTR_MAX;
}

[[gnu::cold]] Range find_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  // Without a limit, the main stack is said to reach down to the next mapping, and later mappings
  // land in between. Linux keeps at least 128 MiB below its top free.
  const std::uintptr_t top = reinterpret_cast<std::uintptr_t>(lowest) + size;
  return {top - std::min<std::size_t>(size, 64 << 20), top};
}

// An address that is not CUDA's gives success. These errors mean the same: the process has no
// working CUDA, not yet or no longer, or no context has the address.
bool has_answered(CUresult result) {
  switch (result) {
    case CUDA_SUCCESS:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_INVALID_VALUE:
      return true;
    default:
      return false;
  }
}

}  // namespace

Location detail::ask_driver(std::uintptr_t address) {
  if (stack.end == 0) stack = find_stack();
  if (!driver.loaded) return {};
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_CONTEXT,        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_BUFFER_ID};
  unsigned type = 0;
  unsigned managed = 0;
  CUmemoryPool pool = nullptr;
  Location location;
  void* values[] = {&type, &managed,           &location.context, &location.ordinal,
                    &pool, &location.buffer_id};
  const CUresult result =
      driver.pointer_attributes.unchecked(std::size(attributes), attributes, values, address);
  if (!has_answered(result))
    return {.kind = Kind::unknown, .failure = static_cast<std::uint16_t>(result)};
  if (result != CUDA_SUCCESS || type == 0) return {};

  if (managed != 0) {
    location.kind = Kind::managed;
  } else if (type == CU_MEMORYTYPE_HOST) {
    location.kind = Kind::pinned;
  } else if (pool != nullptr) {
    location.kind = Kind::pool;
  } else {
    location.kind = location.context != nullptr ? Kind::device : Kind::vmm;
  }
  return location;
}

Range allocation_range(std::uintptr_t address) {
  if (!locate(address).on_device()) return {};
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  void* values[] = {&base, &bytes};
  driver.pointer_attributes.unchecked(std::size(attributes), attributes, values, address);
  return {base, base + bytes};
}

Range host_memory_round(std::uintptr_t address) {
  constexpr Range kEverything{0, UINTPTR_MAX};
  constexpr std::uintptr_t kSmallestPage = 4096;
  if (detail::stack.end == 0) detail::stack = find_stack();
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  unsigned type = 0;
  unsigned managed = 0;
  void* values[] = {&type, &managed};
  if (!driver.loaded) return kEverything;
  const CUresult result =
      driver.pointer_attributes.unchecked(std::size(attributes), attributes, values, address);
  if (result == CUDA_ERROR_NOT_INITIALIZED) return kEverything;
  if (!has_answered(result) || (type != 0 && type != CU_MEMORYTYPE_HOST) || managed != 0) return {};
  const std::uintptr_t page = address / kSmallestPage * kSmallestPage;
  return {page, page + kSmallestPage};
}

const char* name_of(Kind kind) {
  constexpr const char* kNames[] = {"host", "pinned", "device", "managed",
                                    "pool", "VMM",    "unknown"};
  return kNames[index_of(kind)];
}

void survey_process_memory() {
  detail::static_data = find_static_data();
  detail::heap_start = find_heap_start();
}

}  // namespace pmpiaccel::gpu
