// Advances nonblocking calls while the application is elsewhere, and waits on its behalf.
#pragma once

#include <mpi.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "exec/backoff.h"

namespace pmpiaccel::exec {

class Work {
 public:
  virtual ~Work() = default;
  // Returns true once it has ended.
  virtual bool poll() noexcept = 0;
};

class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void set_cores_scarce(bool scarce) { cores_scarce_ = scarce; }

  // The work must make no MPI call. Work with the same `queue` starts in order. Returns without
  // waiting for anything. Unless it is `urgent`, the thread may take a nap's time to notice it.
  void submit(const void* queue, std::shared_ptr<Work> work, bool urgent);

  // For an application thread: polls the submitted work once, unless another thread is doing so.
  void advance() {
    if (unfinished_.load(std::memory_order_relaxed) == 0) return;
    application_polls_.store(true, std::memory_order_relaxed);
    poll_all();
  }

  // For an application thread: keeps our work and the MPI's going until `done` returns true.
  template <class Done>
  void wait_until(Done done) {
    if (done()) return;
    Backoff backoff = cores_scarce_ ? Backoff(8, Backoff::Then::sleep)  //
                                    : Backoff(512, Backoff::Then::yield);
    for (advance(); !done(); advance()) {
      poke_mpi();
      backoff.pause();
    }
  }

 private:
  struct Submission {
    const void* queue;
    std::shared_ptr<Work> work;
  };

  void poll_all();
  void poke_mpi() const;
  void run_thread();

  bool cores_scarce_ = false;
  // Never completes: asking about it drives the MPI, and needs no communicator or tag.
  MPI_Request idle_request_ = MPI_REQUEST_NULL;
  std::atomic<std::size_t> unfinished_ = 0;
  // Set by each poll of an application thread, and cleared by ours, which stands back while it
  // keeps being set. A thread that is "in a wait" proves nothing: it may be blocked inside the MPI.
  std::atomic<bool> application_polls_ = false;

  // Held while polling, which can take long. Submitting never waits for it.
  std::mutex polling_mutex_;
  std::unordered_map<const void*, std::deque<std::shared_ptr<Work>>> queues_;

  std::mutex submitted_mutex_;
  std::vector<Submission> submitted_;
  std::atomic<bool> any_submitted_ = false;
  std::uint64_t submissions_ = 0;
  bool parked_ = false;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// A request that only PMPI_Grequest_complete completes, with an empty status.
MPI_Request start_generalized_request();

}  // namespace pmpiaccel::exec
