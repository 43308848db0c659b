// What a set of ranks sets up once to run a route between their GPUs. Communicators with the same
// ranks, in any order, share it.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "base/log.h"
#include "exec/lane.h"
#include "gpu/context.h"
#include "plan/selector.h"

namespace pmpiaccel::exec {

struct Member {
  gpu::Endpoint endpoint;  // context 0 for a rank that has no GPU in the call
  gpu::DeviceName device;
};

struct Link {
  // The epoch of the call that made it: the same on all members, and never 0.
  std::uint64_t id = 0;
  std::vector<gpu::Endpoint> endpoints;  // sorted
  std::shared_ptr<gpu::Context> context;
  // Set on all members or on none. A failed link is kept too, so that it isn't tried at every call.
  plan::Reason failure = nullptr;
  bool worth_keeping = true;
};

// Runs one rank's part of a set-up. A failure only leads to another route, so it is just logged.
template <class Attempt>
bool succeeds(LogLevel level, Route route, Attempt attempt) {
  try {
    attempt();
    return true;
  } catch (const std::exception& error) {
    log(level, "can't set up {}: {}", name_of(route), error.what());
    return false;
  }
}

// `Kind` derives from Link, and has kMaxLinks, kMaxIdle and
//   Task establish(Lane&, const std::vector<Member>& by_rank, bool has_room).
template <class Kind>
class Links {
 public:
  // All ranks of the lane call this in one turn. They get the same link, old or new.
  Task connect(Turn& turn, std::shared_ptr<gpu::Context> context, std::shared_ptr<Kind>& link) {
    Lane& lane = turn.lane();
    link.reset();
    Member own{{lane.node().rank()}};
    if (context) own = {{lane.node().rank(), context->ref().id}, context->name()};
    std::vector<Member> members;
    co_await lane.all_gather(own, members);
    std::vector<gpu::Endpoint> endpoints(members.size());
    std::ranges::transform(members, endpoints.begin(), &Member::endpoint);
    std::ranges::sort(endpoints);

    // Each rank frees links by itself, so some may no longer have it.
    std::shared_ptr<Kind> found = take(endpoints);
    const std::uint64_t id = found ? found->id : 0;
    std::vector<std::uint64_t> ids;
    co_await lane.all_gather(id, ids);
    if (!found || std::ranges::count(ids, id) < std::ssize(ids)) {
      if (found) keep(std::move(found));
      found = std::make_shared<Kind>();
      static_cast<Link&>(*found) = {turn.epoch(), std::move(endpoints), std::move(context)};
      const bool has_room = make_room();
      co_await found->establish(lane, members, has_room);
    }
    link = found;
    if (link->worth_keeping) keep(std::move(found));
  }

  // Lets go of a link, and frees those that no communicator uses, except for the latest few.
  void release(std::shared_ptr<Kind>& link) {
    if (!link) return;
    link.reset();
    while (evict_oldest_idle(Kind::kMaxIdle)) {
    }
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    links_.clear();
  }

 private:
  std::shared_ptr<Kind> take(const std::vector<gpu::Endpoint>& endpoints) {
    const std::scoped_lock lock(mutex_);
    const auto newest =
        std::ranges::find(links_.rbegin(), links_.rend(), endpoints, &Link::endpoints);
    if (newest == links_.rend()) return nullptr;
    std::shared_ptr<Kind> link = *newest;
    std::erase(links_, link);
    return link;
  }

  void keep(std::shared_ptr<Kind> link) {
    const std::scoped_lock lock(mutex_);
    links_.push_back(std::move(link));
  }

  bool evict_oldest_idle(std::ptrdiff_t spared) {
    std::shared_ptr<Kind> evicted;  // freed after the lock, as that can take long
    const std::scoped_lock lock(mutex_);
    const auto idle = [](const auto& link) { return link.use_count() == 1; };
    if (std::ranges::count_if(links_, idle) <= spared) return false;
    evicted = *std::ranges::find_if(links_, idle);
    std::erase(links_, evicted);
    return true;
  }

  // A link in use is never evicted: setting links up by turns would be slower than any other route.
  bool make_room() {
    const auto full = [this] {
      const std::scoped_lock lock(mutex_);
      return links_.size() >= Kind::kMaxLinks;
    };
    while (full()) {
      if (!evict_oldest_idle(0)) return false;
    }
    return true;
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Kind>> links_;  // from least to most recently connected
};

}  // namespace pmpiaccel::exec
