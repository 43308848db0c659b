#include "exec/watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/log.h"
#include "exec/threads.h"

namespace pmpiaccel::exec {
namespace {

using namespace std::chrono_literals;

// For a call to stop its kernels and NCCL, and return.
constexpr auto kTimeToGiveUp = 5s;
// A longer gap between two polls is the application's own time.
constexpr auto kLongestGap = 100ms;

}  // namespace

Watchdog::Watch::Watch(Watchdog& watchdog, std::string call, bool unattended)
    : watchdog_(watchdog),
      call_(std::move(call)),
      unattended_(unattended),
      due_(Clock::now() + watchdog.limit_) {
  const std::scoped_lock lock(watchdog_.mutex_);
  place_ = watchdog_.watches_.insert(watchdog_.watches_.end(), this);
}

Watchdog::Watch::~Watch() {
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.watches_.erase(place_);
}

bool Watchdog::Watch::has_expired() {
  if (!expired_.load(std::memory_order_relaxed)) return false;
  const Clock::time_point now = Clock::now();
  overtime_ += std::min<Clock::duration>(now - std::exchange(last_poll_, now), kLongestGap);
  if (unattended_ && overtime_ > kTimeToGiveUp) end_process();
  return true;
}

std::string Watchdog::Watch::expiry() const {
  return fmt::format("PMPIACCEL_TIMEOUT expired after {:g} s in {}",
                     std::chrono::duration<double>(watchdog_.limit_).count(), call_);
}

// The MPI may not be called from this thread. The launcher ends the other ranks.
void Watchdog::Watch::end_process() const {
  log(LogLevel::error,
      "{}. It waits in the MPI, CUDA or NCCL and can't return, so the process ends", expiry());
  std::_Exit(EXIT_FAILURE);
}

Watchdog::Watchdog(Clock::duration limit)
    : limit_(limit), thread_(start_thread("pmpiaccel-watch", [this] { run_thread(); })) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

// A watch that begins during the sleep isn't due before its end, so nobody needs to wake the
// thread.
void Watchdog::run_thread() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + limit_;
    for (Watch* watch : watches_) {
      if (watch->due_ <= now) {
        if (watch->expired_.exchange(true)) watch->end_process();
        watch->due_ = watch->unattended_ ? Clock::time_point::max() : now + kTimeToGiveUp;
      }
      next = std::min(next, watch->due_);
    }
    wake_.wait_until(lock, next);
  }
}

}  // namespace pmpiaccel::exec
