#include "exec/link.h"

#include <fmt/format.h>

namespace pmpiaccel::exec {

void log_failure(LogLevel level, const char* what, const std::exception& error, LogLine* kept) {
  if (!logs(level)) return;
  std::string text = fmt::format("can't set up {}: {}", what, error.what());
  if (kept == nullptr) return write_log(level, std::move(text));
  *kept = {level, std::move(text)};
}

Task log_once(Lane& lane, LogLine line) {
  const std::size_t hash = std::hash<std::string>{}(line.text);
  std::vector<std::size_t> hashes;
  co_await lane.all_gather(hash, hashes);
  if (!line.text.empty() && std::ranges::find(hashes, hash) - hashes.begin() == lane.rank())
    write_log(line.level, std::move(line.text));
}

Task Links::connect(Lane& lane, std::uint64_t id, std::shared_ptr<gpu::Context> context,
                    bool stands_by, std::shared_ptr<Link>& link) {
  link.reset();
  Member own{{lane.world_rank(lane.rank()), lane.node().rank(), context ? context->ref().id : 0,
              stands_by}};
  if (context) own.device = context->name();
  std::vector<Member> members;
  co_await lane.all_gather(own, members);
  std::vector<gpu::Endpoint> endpoints(members.size());
  std::ranges::transform(members, endpoints.begin(), &Member::endpoint);
  std::ranges::sort(endpoints);

  // Each rank frees links by itself, so some may no longer have it.
  std::shared_ptr<Link> found = take(endpoints);
  const std::uint64_t found_id = found ? found->id : 0;
  if (found) keep(found);
  std::vector<std::uint64_t> ids;
  co_await lane.all_gather(found_id, ids);
  if (found && std::ranges::count(ids, found_id) == std::ssize(ids)) {
    link = std::move(found);
    co_return;
  }

  found.reset();
  std::shared_ptr<Link> made = make_();
  made->id = id;
  made->endpoints = std::move(endpoints);
  made->context = std::move(context);
  co_await until([this] {
    return !is_full() ||
           std::chrono::steady_clock::now() - last_release_.load() > std::chrono::seconds(1);
  });
  bool has_room = make_room();
  co_await lane.agree(has_room);
  if (has_room) {
    co_await made->establish(lane, members);
    keep(made);
  } else {
    made->failure = plan::kPastLinks;
  }
  link = std::move(made);
}

void Links::release(std::shared_ptr<Link>& link) {
  if (!link) return;
  if (!link->is_on_one_node()) last_release_ = std::chrono::steady_clock::now();
  link.reset();
  // One across nodes can't go at once, so it stays until its place is needed.
  while (evict_oldest_idle(max_idle_, false)) {
  }
}

void Links::clear() {
  const std::scoped_lock lock(mutex_);
  links_.clear();
}

std::shared_ptr<Link> Links::take(const std::vector<gpu::Endpoint>& endpoints) {
  const std::scoped_lock lock(mutex_);
  const auto newest =
      std::ranges::find(links_.rbegin(), links_.rend(), endpoints, &Link::endpoints);
  if (newest == links_.rend()) return nullptr;
  std::shared_ptr<Link> link = *newest;
  std::erase(links_, link);
  return link;
}

void Links::keep(std::shared_ptr<Link> link) {
  const std::scoped_lock lock(mutex_);
  links_.push_back(std::move(link));
}

bool Links::evict_oldest_idle(std::ptrdiff_t spared, bool even_across_nodes) {
  std::shared_ptr<Link> evicted;  // freed after the lock, as that can take long
  const std::scoped_lock lock(mutex_);
  const auto idle = [=](const auto& link) {
    return link.use_count() == 1 && (link->is_on_one_node() || even_across_nodes);
  };
  if (std::ranges::count_if(links_, idle) <= spared) return false;
  evicted = *std::ranges::find_if(links_, idle);
  std::erase(links_, evicted);
  return true;
}

bool Links::is_full() {
  const std::scoped_lock lock(mutex_);
  return links_.size() >= max_links_;
}

// A link in use is never evicted: setting links up by turns would be slower than any other route.
bool Links::make_room() {
  while (is_full()) {
    if (!evict_oldest_idle(0, true)) return false;
  }
  return true;
}

}  // namespace pmpiaccel::exec
