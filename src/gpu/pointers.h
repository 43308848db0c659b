// Which kind of memory an address is in.
#pragma once

#include <cuda.h>

#include <cstdint>

// glibc's record of where the break heap ends. sbrk(0) may ask the kernel, at 250 ns a time.
extern "C" void* __curbrk;  // NOLINT(bugprone-reserved-identifier)

namespace pmpiaccel::gpu {

// Memory is `unknown` if the driver fails to say. It counts as a device's, so the MPI never gets
// it.
enum class Kind : std::uint8_t { host, pinned, device, managed, pool, vmm, unknown };

const char* name_of(Kind kind);

struct Location {
  CUcontext context = nullptr;  // pool and VMM memory have none
  std::uint64_t buffer_id = 0;
  int ordinal = 0;
  Kind kind = Kind::host;
  std::uint16_t failure = CUDA_SUCCESS;  // why it is unknown

  bool on_device() const { return kind >= Kind::device; }
};

// Notes where the program's static data and heap are. Call once, before `locate`.
void survey_process_memory();

struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool holds(std::uintptr_t address) const { return address >= begin && address < end; }
};

// Of the device allocation that holds the address; empty if none does.
Range allocation_range(std::uintptr_t address);

namespace detail {

inline Range static_data;
inline std::uintptr_t heap_start = UINTPTR_MAX;
inline constinit thread_local Range stack;  // empty until the thread's first query

Location ask_driver(std::uintptr_t address);

}  // namespace detail

// True for this thread's stack, the program's static data and its break heap.
inline bool surely_host(std::uintptr_t address) {
  using namespace detail;
  const void* heap_end = __atomic_load_n(&__curbrk, __ATOMIC_RELAXED);
  return stack.holds(address) ||
         Range{heap_start, reinterpret_cast<std::uintptr_t>(heap_end)}.holds(address) ||
         static_data.holds(address);
}

// A cheaper question to the driver than `locate`'s. Empty unless the address is host memory; then
// its page, or everything if CUDA is not in use.
Range host_memory_round(std::uintptr_t address);

// Pinned memory that is `surely_host` counts as plain host memory.
inline Location locate(std::uintptr_t address) {
  return surely_host(address) ? Location{} : detail::ask_driver(address);
}

}  // namespace pmpiaccel::gpu
