// Which kind of memory an address is in.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace pmpiaccel::gpu {

enum class Kind : std::uint8_t { host, pinned, device, managed, pool, vmm };

const char* name_of(Kind kind);

struct Location {
  CUcontext context = nullptr;  // pool and VMM memory have none
  int ordinal = 0;
  Kind kind = Kind::host;

  bool on_device() const { return kind >= Kind::device; }
};

// Notes where the program's static data and heap are. Call once, before `locate`.
void survey_process_memory();

// Asks the driver, unless the address is on this thread's stack, in the program's static data or in
// its break heap. Pinned memory in those places counts as plain host memory.
Location locate(std::uintptr_t address);

}  // namespace pmpiaccel::gpu
