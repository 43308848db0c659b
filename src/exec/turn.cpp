#include "exec/turn.h"

#include <cstdio>

namespace pmpiaccel::exec {

// A peer's error handler may end the job before this rank has said anything, so they all get the
// cause.
void Turn::fail(const std::exception& cause) noexcept {
  if (std::exchange(failed_, true)) return;
  std::array<char, 400> text{};
  if (dynamic_cast<const RelayedFailure*>(&cause) != nullptr) {
    std::snprintf(text.data(), text.size(), "%s", cause.what());
  } else {
    std::snprintf(text.data(), text.size(), "rank %d failed in the middle of a call: %s",
                  node_.desk(node_.rank()).world_rank, cause.what());
  }
  node_.set_broken(text.data());
  if (lanes_.network != nullptr) lanes_.network->tell_of_failure(serial_, text.data());
}

}  // namespace pmpiaccel::exec
