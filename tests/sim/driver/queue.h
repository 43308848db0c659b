// The thread behind a stream.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

namespace sim {

class Queue;

// The moment at which a queue has finished its first `count` pieces of work.
struct Point {
  std::shared_ptr<Queue> queue;
  std::uint64_t count;
};
using Points = std::vector<Point>;

bool reached(const Points& points);
void await(const Points& points);

struct Work {
  std::function<void()> run;
  Points after;
  bool is_kernel = false;
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // A blocking queue is ordered with its context's legacy stream.
  explicit Queue(bool is_blocking);

  Point push(Work work);
  // These add nothing if that work has finished.
  void add_tail(Points& points) { add(submitted_, points); }
  void add_last_kernel(Points& points) { add(last_kernel_, points); }

  bool has_finished(std::uint64_t count) const { return finished_ >= count; }
  bool idle() const { return has_finished(submitted_); }
  void await(std::uint64_t count);

  static bool owns_this_thread();

  const bool blocking;

 private:
  void add(std::uint64_t count, Points& points);
  void serve();
  void delay();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
  std::deque<Work> pending_;
  bool served_ = false;
  std::atomic<std::uint64_t> submitted_ = 0;
  std::atomic<std::uint64_t> last_kernel_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
  std::minstd_rand random_;
};

}  // namespace sim
