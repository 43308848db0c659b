// What a set of ranks sets up once to run a route between their GPUs. Communicators with the same
// ranks, in any order, share it.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "base/log.h"
#include "exec/threads.h"
#include "exec/turn.h"
#include "gpu/context.h"
#include "plan/selector.h"

namespace pmpiaccel::exec {

struct Member {
  gpu::Endpoint endpoint;  // context 0 for a rank that has no GPU in the call
  gpu::DeviceName device;
};

struct Link {
  virtual ~Link() = default;
  // `members` is by rank.
  virtual Task establish(Lane& lane, const std::vector<Member>& members) = 0;

  bool is_on_one_node() const { return endpoints.back().world_rank == 0; }

  // From the call that made it: the same on all members, and never 0.
  std::uint64_t id = 0;
  std::vector<gpu::Endpoint> endpoints;  // sorted
  std::shared_ptr<gpu::Context> context;
  // Set on all members or on none. A failed link is kept too, so that it isn't tried at every call.
  plan::Reason failure = nullptr;
  LogLine complaint{};  // what this rank has yet to say of the failure
};

void log_failure(LogLevel level, const char* what, const std::exception& error, LogLine* kept);

// Runs one rank's part of a set-up. A failure only leads to another route, so it is just logged,
// or `kept` for `log_once`.
template <class Attempt>
bool succeeds(LogLevel level, const char* what, LogLine* kept, Attempt attempt) {
  try {
    attempt();
    return true;
  } catch (const std::exception& error) {
    log_failure(level, what, error, kept);
    return false;
  }
}

// The same for a part that takes long enough to starve the MPI, so another thread runs it.
template <class Attempt>
Task succeeds_elsewhere(LogLevel level, const char* what, LogLine* kept, Attempt attempt,
                        bool& ok) {
  std::future<void> done = offload(std::move(attempt));
  co_await until([&] { return is_ready(done); });
  ok = succeeds(level, what, kept, [&] { done.get(); });
}

// For all ranks of the lane. The first that has a text writes it; an empty one is none.
Task log_once(Lane& lane, LogLine line);

// The links of one kind.
class Links {
 public:
  template <class Kind>
  static Links of() {
    return {[]() -> std::shared_ptr<Link> { return std::make_shared<Kind>(); }, Kind::kMaxLinks,
            Kind::kMaxIdle};
  }

  // All ranks of the lane call this in one turn, with one `id`. They get the same link, old or new.
  Task connect(Lane& lane, std::uint64_t id, std::shared_ptr<gpu::Context> context, bool stands_by,
               std::shared_ptr<Link>& link);
  // Lets go of a link, and frees those that no communicator uses, except for the latest few.
  void release(std::shared_ptr<Link>& link);
  void clear();

 private:
  Links(std::shared_ptr<Link> (*make)(), std::size_t max_links, std::ptrdiff_t max_idle)
      : make_(make), max_links_(max_links), max_idle_(max_idle) {}

  std::shared_ptr<Link> take(const std::vector<gpu::Endpoint>& endpoints);
  void keep(std::shared_ptr<Link> link);
  bool evict_oldest_idle(std::ptrdiff_t spared, bool even_across_nodes);
  bool is_full();
  bool make_room();

  std::shared_ptr<Link> (*make_)();
  std::size_t max_links_;
  std::ptrdiff_t max_idle_;
  // Of a link across nodes. NCCL may still be sending the end of its last call.
  std::atomic<std::chrono::steady_clock::time_point> last_release_{};
  std::mutex mutex_;
  std::vector<std::shared_ptr<Link>> links_;  // from least to most recently connected
};

}  // namespace pmpiaccel::exec
