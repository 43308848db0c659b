#include "runtime/requests.h"

#include "exec/mpi_error.h"
#include "runtime/message_operation.h"

namespace pmpiaccel::runtime {
namespace {

template <class Map>
typename Map::mapped_type look_up(const Map& map, MPI_Request handle) {
  const auto entry = map.find(handle);
  return entry != map.end() ? entry->second : nullptr;
}

}  // namespace

MPI_Request Requests::add(std::shared_ptr<Operation> operation) {
  auto pending = std::make_shared<Pending>();
  pending->operation = std::move(operation);
  std::unique_ptr<MPI_Status> status;
  if (dynamic_cast<MessageOperation*>(pending->operation.get()) != nullptr) {
    status = std::make_unique<MPI_Status>();
  }
  pending->status = status.get();
  pending->handle = exec::start_generalized_request(std::move(status));
  const std::scoped_lock lock(mutex_);
  if (pending_.insert_or_assign(pending->handle, pending).second) {
    ++under_way_;
    ++handles_by_hash_[hash_of_handle(pending->handle)];
  }
  return pending->handle;
}

std::vector<Requests::Found> Requests::find(std::span<const MPI_Request> handles) {
  std::vector<Found> all;
  const std::scoped_lock lock(mutex_);
  for (int i = 0; i < std::ssize(handles); ++i) {
    auto persistent = look_up(persistent_, handles[i]);
    if (persistent && persistent->active == MPI_REQUEST_NULL) continue;
    auto pending = look_up(pending_, persistent ? persistent->active : handles[i]);
    if (pending || persistent) all.push_back({i, std::move(pending), std::move(persistent)});
  }
  return all;
}

bool Requests::settle(Pending& pending) {
  if (pending.operation->runs_by_itself() && !pending.operation->check()) return false;
  const std::scoped_lock lock(pending.mutex);
  if (pending.completed) return true;
  if (!pending.operation->check()) return false;
  if (!pending.operation->failed()) forget(pending);
  if (pending.status != nullptr) {
    *pending.status = static_cast<MessageOperation&>(*pending.operation).status();
  }
  pending.completed = true;
  exec::check_mpi(PMPI_Grequest_complete(pending.handle));
  return true;
}

void Requests::forget(const Pending& pending) {
  const std::scoped_lock lock(mutex_);
  // The MPI may have given the handle to a newer request of ours.
  if (look_up(pending_, pending.handle).get() != &pending) return;
  --handles_by_hash_[hash_of_handle(pending.handle)];
  under_way_ -= pending_.erase(pending.handle);
}

void Requests::let_go(const Found& found) {
  if (found.pending) {
    Pending& pending = *found.pending;
    const std::scoped_lock lock(pending.mutex);
    forget(pending);
    if (!std::exchange(pending.completed, true)) {
      freed.add(std::static_pointer_cast<MessageOperation>(pending.operation));
      exec::check_mpi(PMPI_Grequest_complete(pending.handle));
    }
  }
  if (!found.persistent) return;
  MPI_Request active = found.persistent->active;
  deactivate(*found.persistent);
  exec::check_mpi(PMPI_Request_free(&active));
}

MPI_Request Requests::add_persistent(std::shared_ptr<Operation> operation, MPI_Comm comm) {
  auto persistent = std::make_shared<Persistent>(MPI_REQUEST_NULL, nullptr, std::move(operation));
  // Not from MPI_PROC_NULL: MPICH 4.0 would never start a persistent collective of its own that
  // later reused the request's memory.
  exec::check_mpi(
      PMPI_Recv_init(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &persistent->handle));
  const std::scoped_lock lock(mutex_);
  persistent_[persistent->handle] = persistent;
  ++persistent_count_;
  ++handles_by_hash_[hash_of_handle(persistent->handle)];
  return persistent->handle;
}

std::shared_ptr<Requests::Persistent> Requests::find_persistent(MPI_Request handle) {
  const std::scoped_lock lock(mutex_);
  return look_up(persistent_, handle);
}

void Requests::activate(Persistent& persistent) {
  persistent.operation->start(persistent.operation);
  persistent.active = add(persistent.operation);
  ++under_way_;
}

void Requests::deactivate(Persistent& persistent) {
  persistent.active = MPI_REQUEST_NULL;
  --under_way_;
}

void Requests::forget(const Persistent& persistent) {
  const std::scoped_lock lock(mutex_);
  --handles_by_hash_[hash_of_handle(persistent.handle)];
  persistent_count_ -= persistent_.erase(persistent.handle);
}

bool Requests::attach(MPI_Request handle, std::shared_ptr<void> attachment) {
  const std::scoped_lock lock(mutex_);
  const auto attach_in = [&](const auto& map) {
    const auto found = look_up(map, handle);
    if (found) found->attachment = attachment;
    return found != nullptr;
  };
  return attach_in(pending_) || attach_in(persistent_);
}

void Requests::clear() {
  // Destroyed outside the lock: an operation may free an MPI request, which is a wrapped call.
  std::unique_lock lock(mutex_);
  const auto pending = std::exchange(pending_, {});
  const auto persistent = std::exchange(persistent_, {});
  under_way_ = persistent_count_ = 0;
  lock.unlock();
}

}  // namespace pmpiaccel::runtime
