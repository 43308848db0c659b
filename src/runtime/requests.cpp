#include "runtime/requests.h"

#include "exec/mpi_error.h"

namespace pmpiaccel::runtime {

MPI_Request Requests::add(std::shared_ptr<Operation> operation) {
  auto pending = std::make_shared<Pending>();
  pending->operation = std::move(operation);
  pending->handle = exec::start_generalized_request();
  const std::scoped_lock lock(mutex_);
  pending_[pending->handle] = pending;
  count_ = pending_.size();
  return pending->handle;
}

std::vector<Requests::Found> Requests::find(std::span<const MPI_Request> handles) {
  std::vector<Found> found;
  const std::scoped_lock lock(mutex_);
  for (int i = 0; i < std::ssize(handles); ++i) {
    const auto entry = pending_.find(handles[i]);
    if (entry != pending_.end()) found.push_back({i, entry->second});
  }
  return found;
}

bool Requests::settle(Pending& pending) {
  const std::scoped_lock lock(pending.mutex);
  if (pending.completed) return true;
  Operation& operation = *pending.operation;
  if (!(operation.track() != nullptr ? operation.finished() : operation.poll())) return false;
  if (!operation.error()) forget(pending);
  pending.completed = true;
  exec::check_mpi(PMPI_Grequest_complete(pending.handle));
  return true;
}

void Requests::forget(const Pending& pending) {
  const std::scoped_lock lock(mutex_);
  // The MPI may have given the handle to a newer request of ours.
  const auto entry = pending_.find(pending.handle);
  if (entry != pending_.end() && entry->second.get() == &pending) pending_.erase(entry);
  count_ = pending_.size();
}

void Requests::clear() {
  const std::scoped_lock lock(mutex_);
  pending_.clear();
  count_ = 0;
}

}  // namespace pmpiaccel::runtime
