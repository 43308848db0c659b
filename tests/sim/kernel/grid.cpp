#include "kernel/grid.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/context/fiber.hpp>
#include <chrono>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "kernel/race_notes.h"

namespace sim {
namespace {

using boost::context::fiber;
using std::chrono::nanoseconds;

uint3 coordinates(std::uint64_t index, uint3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

class Block {
 public:
  enum class State { runnable, at_barrier, ended };

  Block(const Grid& grid, std::uint64_t index, const std::function<void()>& body,
        const Translator& translator)
      : translator_(translator), threads_(volume(grid.threads)), random_(grid.seed * 7919 + index) {
    position = {{}, coordinates(index, grid.blocks), grid.threads, grid.blocks};
    for (Thread& thread : threads_) {
      thread.index = coordinates(live_.size(), grid.threads);
      thread.context = fiber(std::allocator_arg, boost::context::fixedsize_stack(kStackBytes),
                             [this, &body](fiber&& scheduler) {
                               scheduler_ = std::move(scheduler);
                               body();
                               running_->state = State::ended;
                               return std::move(scheduler_);
                             });
      thread.identity = race_notes::create();
      live_.push_back(&thread);
    }
  }

  void run() {
    while (!live_.empty()) {
      // Each thread runs as far as it can before the next starts, in a new order each time. That
      // is what shows a missing barrier.
      std::ranges::shuffle(live_, random_);
      for (Thread* thread : live_) {
        if (thread->state == State::runnable) resume(*thread);
      }
      std::erase_if(live_, [](const Thread* thread) { return thread->state == State::ended; });
      if (votes_.yes + votes_.no == live_.size()) {
        open_barrier();
      } else {
        nap();
      }
    }
    race_notes::acquire(&live_);
    for (const Thread& thread : threads_) race_notes::destroy(thread.identity);
  }

  Votes barrier(bool vote) {
    ++(vote ? votes_.yes : votes_.no);
    running_->state = State::at_barrier;
    // A thread may reach the next barrier before another has left this one.
    void* const key = &barrier_keys_[barriers_ % 2];
    race_notes::release(key);
    suspend();
    race_notes::acquire(key);
    return outcome_;
  }

  void sleep(nanoseconds duration) {
    longest_sleep_ = std::max(longest_sleep_, duration);
    suspend();
  }

  // Kernels convert the same few addresses in their inner loops, where a GPU does so for nothing.
  void* translate(std::uint64_t address) {
    auto& [known, pointer] = translations_[address * 0x9E3779B97F4A7C15U >> 56];
    if (known != address || pointer == nullptr) pointer = translator_(known = address);
    return pointer;
  }

 private:
  static constexpr std::size_t kStackBytes = 64 << 10;
  static constexpr nanoseconds kFirstNap{20'000};
  static constexpr nanoseconds kLongestNap{1'000'000};

  struct Thread {
    uint3 index;
    State state = State::runnable;
    fiber context;
    void* identity;
  };

  void resume(Thread& thread) {
    running_ = &thread;
    position.thread = thread.index;
    void* const scheduler = race_notes::current();
    race_notes::become(thread.identity);
    thread.context = std::move(thread.context).resume();
    if (thread.state == State::ended) race_notes::release(&live_);
    race_notes::become(scheduler);
  }

  void suspend() { scheduler_ = std::move(scheduler_).resume(); }

  void open_barrier() {
    ++barriers_;
    outcome_ = std::exchange(votes_, {});
    for (Thread* thread : live_) thread->state = State::runnable;
    nap_ = kFirstNap;
  }

  // Every thread waits, so the core is left to whoever they wait for.
  void nap() {
    std::this_thread::sleep_for(std::max(std::exchange(longest_sleep_, {}), nap_));
    nap_ = std::min(nap_ * 5 / 4, kLongestNap);
  }

  const Translator& translator_;
  std::array<std::pair<std::uint64_t, void*>, 256> translations_{};
  std::vector<Thread> threads_;
  std::vector<Thread*> live_;
  Thread* running_ = nullptr;
  fiber scheduler_;
  std::size_t barriers_ = 0;
  std::array<std::uint64_t, 2> barrier_keys_{};
  Votes votes_{};
  Votes outcome_{};
  nanoseconds longest_sleep_{};
  nanoseconds nap_ = kFirstNap;
  std::minstd_rand random_;
};

thread_local Block* this_block = nullptr;

}  // namespace

void run_grid(const Grid& grid, const std::function<void()>& thread, const Translator& translate) {
  const std::uint64_t blocks = volume(grid.blocks);
  std::atomic<std::uint64_t> started = 0;
  const auto multiprocessor = [&] {
    for (std::uint64_t index = started++; index < blocks; index = started++) {
      Block block(grid, index, thread, translate);
      this_block = &block;
      block.run();
      this_block = nullptr;
    }
  };
  std::vector<std::jthread> others(std::min<std::uint64_t>(blocks, grid.resident_blocks) - 1);
  for (std::jthread& other : others) other = std::jthread(multiprocessor);
  multiprocessor();
}

Votes barrier(bool vote) { return this_block->barrier(vote); }
void sleep_thread(unsigned duration) { this_block->sleep(nanoseconds(duration)); }
void* global_pointer(std::uint64_t address) { return this_block->translate(address); }

}  // namespace sim
