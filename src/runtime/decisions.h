// A nonblocking call must know at once whether to start the MPI's own, because those match by
// order. The first rank to arrive decides. This log keeps the decisions, in shared memory, for
// ranks that come any number of calls later.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/carver.h"

namespace pmpiaccel::runtime {

// Stores only the calls at which the decision switches, starting from "the MPI's".
class Decisions {
 public:
  static constexpr unsigned kSwitchesKept = 64;

  struct Shared {
    Shared(Carver& carver, int ranks)
        : state(carver.take<std::atomic<std::uint64_t>>(1).data()),
          switch_calls(carver.take<std::uint64_t>(kSwitchesKept)),
          switches_read(carver.take<std::atomic<std::uint16_t>>(ranks)) {}

    std::atomic<std::uint64_t>* state;  // calls decided, above 16 bits of switches made
    std::span<std::uint64_t> switch_calls;
    std::span<std::atomic<std::uint16_t>> switches_read;  // by each rank
  };

  Decisions(const Shared& shared, int rank) : shared_(shared), rank_(rank) {}

  // Returns whether this rank's next call is ours. It is whenever the first rank wants that. All
  // ranks share `mutex`.
  template <class Mutex>
  bool next_is_ours(bool wanted, Mutex& mutex) {
    ++call_;
    std::uint64_t state = shared_.state->load(std::memory_order_acquire);
    if (state >> 16 < call_) {
      const bool switches = wanted != ours() && (wanted || has_room());
      std::unique_lock lock(mutex, std::defer_lock);
      if (switches) {
        // Under the lock, so that a rank which loses this call can't overwrite a later switch.
        lock.lock();
        if (shared_.state->load() == state) shared_.switch_calls[read_ % kSwitchesKept] = call_;
      }
      const std::uint64_t decided = call_ << 16 | static_cast<std::uint16_t>(read_ + switches);
      if (shared_.state->compare_exchange_strong(state, decided)) state = decided;
    }
    if (read_ != static_cast<std::uint16_t>(state) &&
        shared_.switch_calls[read_ % kSwitchesKept] == call_) {
      shared_.switches_read[rank_].store(++read_, std::memory_order_release);
    }
    return ours();
  }

 private:
  bool ours() const { return read_ % 2 == 1; }

  // For a switch to the MPI's, and the one back. Without it the call stays ours, which any rank can
  // follow, so the route of a call on device memory never depends on timing.
  bool has_room() const {
    return std::ranges::all_of(shared_.switches_read, [this](const auto& other) {
      return static_cast<std::int16_t>(read_ - other.load()) + 2 <= static_cast<int>(kSwitchesKept);
    });
  }

  Shared shared_;
  int rank_;
  std::uint64_t call_ = 0;
  std::uint16_t read_ = 0;
};

}  // namespace pmpiaccel::runtime
