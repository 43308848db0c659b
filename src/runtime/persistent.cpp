// The calls that start, cancel and free requests.
#include "runtime/errors.h"
#include "runtime/handlers.h"
#include "runtime/job.h"
#include "runtime/message_operation.h"

namespace pmpiaccel::runtime {
namespace {

// Null if the request is surely the MPI's.
Job* job_that_may_own(const MPI_Request* request) {
  Job* job = started_job.load(std::memory_order_acquire);
  return job != nullptr && request != nullptr && job->requests.may_be_ours(*request) ? job
                                                                                     : nullptr;
}

std::shared_ptr<Requests::Persistent> find_persistent(const MPI_Request* request) {
  Job* job = job_that_may_own(request);
  return job != nullptr ? job->requests.find_persistent(*request) : nullptr;
}

int refuse(const Operation& operation) { return raise(operation.error_comm(), MPI_ERR_REQUEST); }

// Empty unless the request is ours and under way. The standard forbids freeing or cancelling it
// then, unless it is a message.
template <class Action>
std::optional<int> if_under_way(const char* call, const MPI_Request* request, Action action) {
  Job* job = job_that_may_own(request);
  if (job == nullptr) return {};
  const auto found = job->requests.find(std::span(request, 1));
  if (found.empty()) return {};
  Operation& operation = *found[0].operation();
  auto* message = dynamic_cast<MessageOperation*>(&operation);
  if (message == nullptr) return refuse(operation);
  return guarded(call, operation.error_comm(), [&] { return action(*job, found[0], *message); });
}

int cancel_message(Job& /*job*/, const Requests::Found& found, MessageOperation& message) {
  if (!found.pending) return MPI_SUCCESS;
  const std::scoped_lock lock(found.pending->mutex);
  return message.cancel();
}

int free_message(Job& job, const Requests::Found& found, MessageOperation& /*message*/) {
  job.requests.let_go(found);
  job.requests.freed.tidy(*job.progress);
  return MPI_SUCCESS;
}

}  // namespace

int start(decltype(&PMPI_Start) next, MPI_Request* request) {
  const auto ours = find_persistent(request);
  if (!ours) return next(request);
  if (ours->active != MPI_REQUEST_NULL) return refuse(*ours->operation);
  return guarded("MPI_Start", ours->operation->error_comm(), [&] {
    started_job.load()->requests.activate(*ours);
    return MPI_SUCCESS;
  });
}

int start_all(decltype(&PMPI_Startall) next, int count, MPI_Request* requests) {
  const Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr || !job->requests.any_persistent() || requests == nullptr || count <= 0) {
    return next(count, requests);
  }
  int code = MPI_SUCCESS;
  // That name is wrapped too.
  for (int i = 0; i < count && code == MPI_SUCCESS; ++i) code = PMPI_Start(&requests[i]);
  return code;
}

int cancel(decltype(&PMPI_Cancel) next, MPI_Request* request) {
  const std::optional<int> code = if_under_way("MPI_Cancel", request, cancel_message);
  return code ? *code : next(request);
}

// The MPI waits there for the communicator's requests, of which only we can finish the freed ones.
int disconnect(decltype(&PMPI_Comm_disconnect) next, MPI_Comm* comm) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job != nullptr && comm != nullptr) job->requests.freed.finish_on(*comm, *job->progress);
  return after_freed_receives(next(comm));
}

int free_request(decltype(&PMPI_Request_free) next, MPI_Request* request) {
  const int code = if_under_way("MPI_Request_free", request, free_message).value_or(MPI_SUCCESS);
  if (code != MPI_SUCCESS) return code;
  if (const auto ours = find_persistent(request)) started_job.load()->requests.forget(*ours);
  return next(request);
}

}  // namespace pmpiaccel::runtime
