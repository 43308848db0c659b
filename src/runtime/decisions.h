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

// Stores only the calls at which the decision switches, starting from "the MPI's". While it doesn't
// switch, a rank writes only to its own cache line.
class Decisions {
 public:
  static constexpr unsigned kSwitchesKept = 64;

  struct Log {
    std::atomic<bool> switching;
    std::atomic<std::uint64_t> switches;
    std::uint64_t switch_calls[kSwitchesKept];
  };
  struct alignas(Carver::kLine) Reader {
    std::atomic<std::uint64_t> call;
    std::atomic<std::uint64_t> switches;
  };
  struct Shared {
    Shared(Carver& carver, int ranks)
        : log(carver.take<Log>(1).data()), readers(carver.take<Reader>(ranks)) {}

    Log* log;
    std::span<Reader> readers;
  };

  Decisions(const Shared& shared, int rank)
      : log_(*shared.log), readers_(shared.readers), own_(shared.readers[rank]) {}

  // Returns whether this rank's next call is ours. It is whenever the first rank wants that. All
  // ranks share `mutex`.
  template <class Mutex>
  bool next_is_ours(bool wanted, Mutex& mutex) {
    ++call_;
    if (wanted == ours()) {
      // A store and then a load, against the opposite pair below: one side sees the other.
      own_.call = call_;
      if (log_.switching) const std::scoped_lock wait_for_it(mutex);
    } else {
      const std::scoped_lock lock(mutex);
      log_.switching = true;
      const auto arrived = [this](const Reader& reader) { return reader.call >= call_; };
      if (std::ranges::none_of(readers_, arrived) && (wanted || has_room())) {
        log_.switch_calls[read_ % kSwitchesKept] = call_;
        log_.switches = read_ + 1;
      }
      own_.call = call_;
      log_.switching = false;
    }
    if (log_.switches > read_ && log_.switch_calls[read_ % kSwitchesKept] == call_) {
      own_.switches.store(++read_, std::memory_order_release);
    }
    return ours();
  }

  // In place of that, for a rank that doesn't want the call to be ours. If it returns false, the
  // rank must go on to ask.
  bool next_stays_the_mpis() {
    if (ours()) return false;
    own_.call = call_ + 1;
    if (log_.switching || log_.switches > read_) return false;
    ++call_;
    return true;
  }

 private:
  bool ours() const { return read_ % 2 == 1; }

  // For a switch to the MPI's, and the one back. Without it the call stays ours, which any rank can
  // follow, so the route of a call on device memory never depends on timing.
  bool has_room() const {
    return std::ranges::all_of(readers_, [this](const Reader& reader) {
      return read_ + 2 <= reader.switches + kSwitchesKept;
    });
  }

  Log& log_;
  std::span<Reader> readers_;
  Reader& own_;
  std::uint64_t call_ = 0;
  std::uint64_t read_ = 0;
};

}  // namespace pmpiaccel::runtime
