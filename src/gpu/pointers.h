// Which kind of memory an address is in.
#pragma once

#include <cuda.h>

#include <cstdint>

// glibc's record of where the break heap ends. sbrk(0) may ask the kernel, at 250 ns a time.
extern "C" void* __curbrk;  // NOLINT(bugprone-reserved-identifier)

namespace pmpiaccel::gpu {

enum class Kind : std::uint8_t { host, pinned, device, managed, pool, vmm };

const char* name_of(Kind kind);

struct Location {
  CUcontext context = nullptr;  // pool and VMM memory have none
  std::uint64_t buffer_id = 0;
  int ordinal = 0;
  Kind kind = Kind::host;

  bool on_device() const { return kind >= Kind::device; }
};

// Notes where the program's static data and heap are. Call once, before `locate`.
void survey_process_memory();

namespace detail {

struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool holds(std::uintptr_t address) const { return address >= begin && address < end; }
};

inline Range static_data;
inline std::uintptr_t heap_start = UINTPTR_MAX;
inline constinit thread_local Range stack;  // empty until the thread's first query

Location ask_driver(std::uintptr_t address);

}  // namespace detail

// Asks the driver, unless the address is on this thread's stack, in the program's static data or in
// its break heap. Pinned memory in those places counts as plain host memory.
inline Location locate(std::uintptr_t address) {
  using namespace detail;
  const auto heap_end =
      reinterpret_cast<std::uintptr_t>(__atomic_load_n(&__curbrk, __ATOMIC_RELAXED));
  if (stack.holds(address) || Range{heap_start, heap_end}.holds(address) ||
      static_data.holds(address)) {
    return {};
  }
  return ask_driver(address);
}

}  // namespace pmpiaccel::gpu
