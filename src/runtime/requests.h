// The application's handles for our nonblocking operations. Each is a generalized request, which
// is completed as soon as a Wait or Test finds its operation finished; the MPI does the rest.
#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/operation.h"

namespace pmpiaccel::runtime {

class Requests {
 public:
  struct Pending {
    MPI_Request handle;
    std::shared_ptr<Operation> operation;
    // Several threads may ask for one request's status.
    std::mutex mutex;
    bool completed = false;
  };

  // One of ours, in the application's array.
  struct Found {
    int index;
    std::shared_ptr<Pending> pending;
  };

  bool empty() const { return count_.load(std::memory_order_acquire) == 0; }

  MPI_Request add(std::shared_ptr<Operation> operation);
  std::vector<Found> find(std::span<const MPI_Request> handles);

  // Polls the operation. Returns true once its request is complete. From then on only a failed
  // one is still found, until it is forgotten.
  bool settle(Pending& pending);
  void forget(const Pending& pending);
  void clear();

 private:
  std::mutex mutex_;
  std::unordered_map<MPI_Request, std::shared_ptr<Pending>> pending_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace pmpiaccel::runtime
