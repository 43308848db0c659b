#include "exec/turn.h"

#include <cstdio>
#include <cstring>

namespace pmpiaccel::exec {

// A peer's error handler may end the job before this rank has said anything, so they all get the
// cause.
void Turn::fail(const char* cause) noexcept {
  if (std::exchange(failed_, true)) return;
  std::array<char, 400> text{};
  constexpr const char* kFailed = "failed in the middle of a call";
  // A failure that this rank was only told of is passed on as it is.
  if (std::strstr(cause, kFailed) != nullptr) {
    std::snprintf(text.data(), text.size(), "%s", cause);
  } else {
    std::snprintf(text.data(), text.size(), "rank %d %s: %s", node_.desk(node_.rank()).world_rank,
                  kFailed, cause);
  }
  node_.set_broken(text.data());
  if (lanes_.network != nullptr) lanes_.network->tell_of_failure(serial_, text.data());
}

}  // namespace pmpiaccel::exec
