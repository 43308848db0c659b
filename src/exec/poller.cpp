#include "exec/poller.h"

#include <sys/prctl.h>

#include <utility>

#include "exec/backoff.h"
#include "exec/threads.h"

namespace pmpiaccel::exec {
namespace {

// Later work in a queue can't start before the earlier has launched, so polling it is wasted.
constexpr std::size_t kPolledInEachQueue = 4;
// Up to this many queues, looking at all of them costs less than setting some aside.
constexpr std::size_t kAlwaysPolled = 8;
constexpr std::chrono::milliseconds kRollCallPeriod{10};

}  // namespace

void Poller::stop_thread() {
  {
    const std::scoped_lock lock(submitted_mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Poller::submit(const void* queue, std::shared_ptr<Work> work, bool urgent) {
  // The first poll casts the vote and, if the peers are there, launches. That is quicker than
  // waking a thread, and it stops short of anything slow.
  if (const std::unique_lock polling(polling_mutex_, std::try_to_lock);
      polling && unfinished_ == 0 && work->poll()) {
    return;
  }
  {
    const std::scoped_lock lock(submitted_mutex_);
    if (!thread_.joinable() && !stopping_)
      thread_ = start_thread(thread_name_, [this] { run_thread(); });
    submitted_.push_back({queue, std::move(work)});
    any_submitted_ = true;
    ++unfinished_;
    ++submissions_;
    application_polls_ = false;
    urgent |= parked_;
  }
  if (urgent) wake_.notify_one();
}

void Poller::poll_all() {
  const std::unique_lock polling(polling_mutex_, std::try_to_lock);
  if (!polling) return;
  if (any_submitted_) {
    const std::scoped_lock lock(submitted_mutex_);
    while (!submitted_.empty()) {
      Queue& queue = queues_[submitted_.front().queue];
      if (queue.empty()) active_.push_back(&queue);
      queue.splice(queue.end(), submitted_, submitted_.begin());
    }
    any_submitted_ = false;
  }
  polled_.clear();
  polled_.swap(active_);
  for (Queue* queue : polled_) poll_queue(*queue);
  if (!voting_.empty()) poll_voting();

  while (!in_line_.empty()) {
    const auto [ticket, queue] = *in_line_.begin();
    in_line_.erase(ticket);
    poll_queue(*queue);
    if (in_line_.contains(ticket)) break;
  }
  // The rest are looked at one at a time, so that each notices a timeout.
  const auto next = in_line_.upper_bound(std::exchange(last_looked_at_, 0));
  if (next == in_line_.end()) return;
  last_looked_at_ = next->first;
  poll_queue(*in_line_.extract(next).mapped());
}

void Poller::poll_voting() {
  // Each must notice a timeout or a dead peer, and an announcement may have been overwritten.
  if (const auto now = std::chrono::steady_clock::now(); now >= next_roll_call_) {
    next_roll_call_ = now + kRollCallPeriod;
    for (const auto& [name, queue] : std::exchange(voting_, {})) poll_queue(*queue);
  }
  for (std::size_t left = voting_.size(); left > 0; --left) {
    const std::optional<std::uint32_t> name = announced_();
    const auto entry = name ? voting_.extract(*name) : decltype(voting_)::node_type();
    if (!entry) return;
    poll_queue(*entry.mapped());
  }
}

// Then puts it where it belongs.
void Poller::poll_queue(Queue& queue) {
  const void* key = queue.front().queue;
  auto next = queue.begin();
  for (std::size_t waiting = 0; next != queue.end() && waiting < kPolledInEachQueue;) {
    if (next->work->poll()) {
      next = queue.erase(next);
      --unfinished_;
    } else {
      ++next;
      ++waiting;
    }
  }
  if (queue.empty()) {
    queues_.erase(key);
  } else if (const auto ticket = queue.front().work->awaited_turn()) {
    in_line_.emplace(*ticket, &queue);
  } else if (const auto name = queue.front().work->awaited_vote();
             name && queues_.size() > kAlwaysPolled) {
    voting_.emplace(*name, &queue);
  } else {
    active_.push_back(&queue);
  }
}

void Poller::run_thread() {
  prctl(PR_SET_TIMERSLACK, 1000);  // in ns; the default would add 50 µs to each sleep
  // Waking a thread costs the application as much as a small call does. So while calls keep coming,
  // or the application waits for them itself, this one naps; once they stop, it parks.
  constexpr std::chrono::microseconds kNap{250};
  constexpr unsigned kNapsBeforeParking = 40;
  const auto needed = [this] { return unfinished_ > 0 && !application_polls_ && !stopping_; };
  std::uint64_t submissions_seen = 0;
  for (unsigned idle_naps = 0; !stopping_; ++idle_naps) {
    // It may share a core with the application's computation, so it hardly spins.
    for (Backoff backoff(2, Backoff::Then::sleep); needed(); backoff.pause()) poll_all();

    std::unique_lock lock(submitted_mutex_);
    if (std::exchange(submissions_seen, submissions_) != submissions_ || unfinished_ > 0)
      idle_naps = 0;
    if (needed() || stopping_) continue;
    application_polls_ = false;
    parked_ = idle_naps >= kNapsBeforeParking;
    if (parked_) {
      wake_.wait(lock);
    } else {
      wake_.wait_for(lock, kNap);
    }
    parked_ = false;
  }
}

}  // namespace pmpiaccel::exec
