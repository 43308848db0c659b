// Runs kernels under ThreadSanitizer, with ranks as threads and each CUDA thread seen as a thread.
// To add a kernel, copy the shape of ring.cpp, and add its function here and in main.cpp.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "kernel/grid.h"

namespace race {

inline void on_each_rank(unsigned ranks, const std::function<void(unsigned rank)>& body) {
  std::vector<std::jthread> threads(ranks);
  for (unsigned rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(body, rank);
}

// The kernel runs until the returned thread is joined. Device addresses are plain pointers.
template <class Args>
[[nodiscard]] std::jthread launch(void (*kernel)(Args), const Args& args, unsigned blocks,
                                  std::uint64_t seed) {
  constexpr unsigned kThreads = 4;
  return std::jthread([=] {
    sim::run_grid(
        {{blocks, 1, 1}, {kThreads, 1, 1}, blocks, seed}, [&] { kernel(args); },
        [](std::uint64_t address) { return reinterpret_cast<void*>(address); });
  });
}

// As the library waits for a kernel's flag in host memory.
inline void await_flag(std::uint64_t& flag, std::uint64_t value) {
  while (std::atomic_ref(flag).load(std::memory_order_acquire) < value) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

// Each returns the number of wrong results.
std::size_t run_ring();

}  // namespace race
