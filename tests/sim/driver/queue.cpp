#include "driver/queue.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "driver/machine.h"

namespace sim {
namespace {

thread_local bool is_queue_thread = false;

std::uint32_t next_seed() {
  static std::atomic<std::uint64_t> queues = 0;
  std::seed_seq mixer{machine().seed, queues++};
  std::uint32_t seed = 0;
  mixer.generate(&seed, &seed + 1);
  return seed;
}

}  // namespace

bool reached(const Points& points) {
  return std::ranges::all_of(points,
                             [](const Point& at) { return at.queue->has_finished(at.count); });
}

void await(const Points& points) {
  for (const Point& point : points) point.queue->await(point.count);
}

Queue::Queue(bool is_blocking) : blocking(is_blocking), random_(next_seed()) {}

Point Queue::push(Work work) {
  const std::lock_guard lock(mutex_);
  ++submitted_;
  if (work.is_kernel) last_kernel_ = submitted_.load();
  pending_.push_back(std::move(work));
  if (!served_) std::thread(&Queue::serve, shared_from_this()).detach();
  served_ = true;
  has_work_.notify_one();
  return {shared_from_this(), submitted_};
}

void Queue::await(std::uint64_t count) {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [&] { return has_finished(count); });
}

bool Queue::owns_this_thread() { return is_queue_thread; }

void Queue::add(std::uint64_t count, Points& points) {
  if (!has_finished(count)) points.push_back({shared_from_this(), count});
}

// The thread ends when idle, so nothing has to join it: not a stream's end, nor the process's.
void Queue::serve() {
  is_queue_thread = true;
  pthread_setname_np(pthread_self(), "sim-stream");
  prctl(PR_SET_TIMERSLACK, 1000);
  std::unique_lock lock(mutex_);
  while (
      has_work_.wait_for(lock, std::chrono::milliseconds(100), [&] { return !pending_.empty(); })) {
    {
      const Work work = std::move(pending_.front());
      pending_.pop_front();
      lock.unlock();
      sim::await(work.after);
      delay();
      if (work.run) work.run();
    }
    lock.lock();
    ++finished_;
    progressed_.notify_all();
  }
  served_ = false;
}

void Queue::delay() {
  const unsigned limit = machine().max_delay_us;
  if (limit == 0 || std::bernoulli_distribution()(random_)) return;
  std::this_thread::sleep_for(std::chrono::microseconds(random_() % limit));
}

}  // namespace sim
