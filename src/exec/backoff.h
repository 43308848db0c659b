#pragma once

#include <chrono>
#include <cstdint>

#include "exec/task.h"

namespace pmpiaccel::exec {

// What a thread does between polls. It starts afresh whenever the thread's polls get somewhere.
class Backoff {
 public:
  enum class Then { yield, sleep };

  Backoff(unsigned spins, Then then) : spins_(spins), then_(then) {}

  void pause();

 private:
  unsigned spins_;
  Then then_;
  std::uint64_t idle_polls_ = 0;
  std::uint64_t resumptions_seen_ = resumptions;
  std::chrono::steady_clock::time_point sleeping_since_;
};

}  // namespace pmpiaccel::exec
