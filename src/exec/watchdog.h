// Keeps the time of PMPIACCEL_TIMEOUT.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

namespace pmpiaccel::exec {

// Its thread marks each call that runs out of time. A call that doesn't give up soon after is stuck
// where nothing can take it back, in the MPI, the driver or NCCL, and then the process ends.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  class Watch {
   public:
    // `unattended` is for a call that advances only while the application asks for it. Only that
    // time then counts towards ending the process.
    Watch(Watchdog& watchdog, std::string call, bool unattended);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    // For each poll that finds the call unfinished.
    bool has_expired();
    std::string expiry() const;

   private:
    friend class Watchdog;
    [[noreturn]] void end_process() const;

    Watchdog& watchdog_;
    std::string call_;
    bool unattended_;
    std::atomic<bool> expired_ = false;
    Clock::time_point due_;  // for the thread's next look
    std::list<Watch*>::iterator place_;
    Clock::time_point last_poll_;
    Clock::duration overtime_{};
  };

  explicit Watchdog(Clock::duration limit);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  void run_thread();

  Clock::duration limit_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::list<Watch*> watches_;
  std::thread thread_;
};

}  // namespace pmpiaccel::exec
