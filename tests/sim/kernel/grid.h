// Running a kernel on the CPU: blocks are threads, and a block's CUDA threads are fibers.
#pragma once

#include <vector_types.h>

#include <cstdint>
#include <functional>
#include <string_view>

namespace sim {

struct Kernel {
  const char* name;
  std::size_t argument_bytes;
  void (*run)(const void* argument);  // as one CUDA thread
};

// Null unless kernels.def lists it.
const Kernel* find_kernel(std::string_view name);

struct Grid {
  uint3 blocks;
  uint3 threads;
  unsigned resident_blocks;  // The rest start only as these end.
  std::uint64_t seed;
};

constexpr std::uint64_t volume(uint3 size) { return std::uint64_t{size.x} * size.y * size.z; }

using Translator = std::function<void*(std::uint64_t address)>;

// Calls `thread` once for each CUDA thread, and returns when all have ended.
void run_grid(const Grid& grid, const std::function<void()>& thread, const Translator& translate);

// The rest is for prelude.h.

struct Position {
  uint3 thread;
  uint3 block;
  uint3 block_size;
  uint3 grid_size;
};
// Kernels read this in their inner loops, where the general model would cost a call each time.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local Position position{};

// Waits for the block's live threads. Returns how many of them voted true, and how many false.
struct Votes {
  unsigned yes;
  unsigned no;
};
Votes barrier(bool vote);
void sleep_thread(unsigned nanoseconds);
void* global_pointer(std::uint64_t address);

}  // namespace sim
