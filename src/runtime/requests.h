// The application's handles for our operations. While one is under way it has a generalized
// request, which is completed as soon as a Wait or Test finds the operation finished; the MPI does
// the rest. A persistent call's own handle is an MPI request that is never started.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "runtime/freed_messages.h"
#include "runtime/operation.h"

namespace pmpiaccel::runtime {

class Requests {
 public:
  struct Pending {
    MPI_Request handle;
    std::shared_ptr<void> attachment;
    std::shared_ptr<Operation> operation;
    MPI_Status* status = nullptr;  // of a message; the generalized request owns it
    // Several threads may ask for one request's status, or cancel it.
    std::mutex mutex;
    bool completed = false;
  };

  struct Persistent {
    MPI_Request handle;
    std::shared_ptr<void> attachment;
    std::shared_ptr<Operation> operation;
    MPI_Request active = MPI_REQUEST_NULL;
  };

  // What is ours in one place of the application's array.
  struct Found {
    int index;
    std::shared_ptr<Pending> pending;        // null if it is complete and has not failed
    std::shared_ptr<Persistent> persistent;  // null unless it is a started persistent call

    const std::shared_ptr<Operation>& operation() const {
      return pending ? pending->operation : persistent->operation;
    }
  };

  // These two spare programs that have no request of ours a lock.
  bool any_under_way() const { return under_way_.load(std::memory_order_acquire) > 0; }
  bool any_persistent() const { return persistent_count_.load(std::memory_order_acquire) > 0; }

  // Mostly false for the MPI's own requests, and takes no lock either.
  bool may_be_ours(MPI_Request handle) const {
    return handles_by_hash_[hash_of_handle(handle)].load(std::memory_order_relaxed) > 0;
  }

  // For an operation that has been started.
  MPI_Request add(std::shared_ptr<Operation> operation);
  std::vector<Found> find(std::span<const MPI_Request> handles);
  // Checks the operation. Returns true once its request is complete. From then on only a failed one
  // is still found, until it is forgotten.
  bool settle(Pending& pending);
  void forget(const Pending& pending);
  // For a message whose handle is about to be freed: it goes on without one.
  void let_go(const Found& found);

  MPI_Request add_persistent(std::shared_ptr<Operation> operation, MPI_Comm comm);
  std::shared_ptr<Persistent> find_persistent(MPI_Request handle);
  void activate(Persistent& persistent);
  void deactivate(Persistent& persistent);
  void forget(const Persistent& persistent);

  // Keeps something for as long as the request. False if that isn't ours.
  bool attach(MPI_Request handle, std::shared_ptr<void> attachment);
  void clear();

  FreedMessages freed;

 private:
  static constexpr int kHashBits = 14;

  static std::size_t hash_of_handle(MPI_Request handle) {
    return slot_of_handle<kHashBits>(handle);
  }

  std::array<std::atomic<std::uint32_t>, std::size_t{1} << kHashBits> handles_by_hash_{};
  std::mutex mutex_;
  std::unordered_map<MPI_Request, std::shared_ptr<Pending>> pending_;
  std::unordered_map<MPI_Request, std::shared_ptr<Persistent>> persistent_;
  std::atomic<std::size_t> under_way_ = 0;  // pending ones, and active persistent ones
  std::atomic<std::size_t> persistent_count_ = 0;
};

}  // namespace pmpiaccel::runtime
