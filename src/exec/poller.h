// A thread that polls work until it ends, and stands back while application threads do.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

namespace pmpiaccel::exec {

class Work {
 public:
  virtual ~Work() = default;
  // Returns true once it has ended.
  virtual bool poll() noexcept = 0;
  // Its ticket, while it waits for nothing but its turn.
  virtual std::optional<std::uint64_t> awaited_turn() const { return std::nullopt; }
  // The name under which its turn will be announced, while it waits for nothing but peers' votes.
  virtual std::optional<std::uint32_t> awaited_vote() const { return std::nullopt; }
};

class Poller {
 public:
  explicit Poller(const char* thread_name) : thread_name_(thread_name) {}
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller() { stop_thread(); }

  // Before any work comes: `announced` gives the name of the vote whose turn it is, if it is known.
  void listen_to(std::function<std::optional<std::uint32_t>()> announced) {
    announced_ = std::move(announced);
  }
  // From then on, only `advance` polls.
  void stop_thread();

  // The work may call the MPI only under MPI_THREAD_MULTIPLE. Work with the same `queue` starts in
  // order. Returns without waiting for anything. Unless it is `urgent`, the thread may take a nap's
  // time to notice it.
  void submit(const void* queue, std::shared_ptr<Work> work, bool urgent);

  // For an application thread: polls the submitted work once, unless another thread is doing so.
  void advance() {
    if (unfinished_.load(std::memory_order_relaxed) == 0) return;
    application_polls_.store(true, std::memory_order_relaxed);
    poll_all();
  }

 private:
  struct Submission {
    const void* queue;
    std::shared_ptr<Work> work;
  };
  using Queue = std::list<Submission>;

  void poll_all();
  void poll_voting();
  void poll_queue(Queue& queue);
  void run_thread();

  const char* thread_name_;
  std::atomic<std::size_t> unfinished_ = 0;
  // Set by each poll of an application thread, and cleared by ours, which stands back while it
  // keeps being set. A thread that is "in a wait" proves nothing: it may be blocked inside the MPI.
  std::atomic<bool> application_polls_ = false;

  // Held while polling, which can take long. Submitting never waits for it.
  std::mutex polling_mutex_;
  std::unordered_map<const void*, Queue> queues_;
  // Each queue is in one of these three, so that a pass need not look at all that wait. Only the
  // first in line, or the vote that is announced, can have the next turn.
  std::vector<Queue*> active_;
  std::unordered_map<std::uint32_t, Queue*> voting_;
  std::map<std::uint64_t, Queue*> in_line_;
  std::vector<Queue*> polled_;  // in this pass
  std::uint64_t last_looked_at_ = 0;
  std::function<std::optional<std::uint32_t>()> announced_;
  std::chrono::steady_clock::time_point next_roll_call_;

  std::mutex submitted_mutex_;
  Queue submitted_;
  std::atomic<bool> any_submitted_ = false;
  std::uint64_t submissions_ = 0;
  bool parked_ = false;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace pmpiaccel::exec
