#include "exec/backoff.h"

#include <algorithm>
#include <thread>

namespace pmpiaccel::exec {

void Backoff::pause() {
  using namespace std::chrono_literals;
  if (std::exchange(resumptions_seen_, resumptions) != resumptions) idle_polls_ = 0;
  if (idle_polls_++ < spins_) return;
  if (then_ == Then::yield) return std::this_thread::yield();

  const auto now = std::chrono::steady_clock::now();
  if (idle_polls_ == spins_ + 1) sleeping_since_ = now;
  // In proportion to the wait so far, so that oversleeping never adds more than an eighth.
  std::this_thread::sleep_for(
      std::clamp<std::chrono::nanoseconds>((now - sleeping_since_) / 8, 10us, 500us));
}

}  // namespace pmpiaccel::exec
