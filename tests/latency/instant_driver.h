// A libcuda.so.1 whose calls cost nothing and whose kernels finish at once without running. What a
// call takes on it is the library's own CPU time.
#pragma once

#include <chrono>
#include <cstdint>

namespace instant {

// These addresses count as device memory, in allocations of kAllocationBytes. None is backed.
constexpr std::uintptr_t kDeviceMemory = std::uintptr_t{1} << 44;
constexpr std::uintptr_t kAllocationBytes = 64 << 20;
constexpr std::uintptr_t kAllocations = 1024;

struct State {
  int gpu = 0;  // that this process is on
  std::chrono::steady_clock::time_point last_launch;
};
State& state();

}  // namespace instant
