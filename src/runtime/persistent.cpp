// The calls that start, cancel and free requests.
#include "runtime/errors.h"
#include "runtime/handlers.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

std::shared_ptr<Requests::Persistent> find_persistent(const MPI_Request* request) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr || request == nullptr || !job->requests.any_persistent()) return nullptr;
  return job->requests.find_persistent(*request);
}

int refuse(const Operation& operation) { return raise(operation.error_comm(), MPI_ERR_REQUEST); }

// The standard forbids freeing or cancelling a collective that is under way.
int refuse_if_under_way(const MPI_Request* request) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr || request == nullptr || !job->requests.any_under_way()) return MPI_SUCCESS;
  const auto found = job->requests.find(std::span(request, 1));
  if (found.empty()) return MPI_SUCCESS;
  return refuse(found[0].pending ? *found[0].pending->operation : *found[0].persistent->operation);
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
  const int code = refuse_if_under_way(request);
  return code != MPI_SUCCESS ? code : next(request);
}

int free_request(decltype(&PMPI_Request_free) next, MPI_Request* request) {
  if (const int code = refuse_if_under_way(request); code != MPI_SUCCESS) return code;
  if (const auto ours = find_persistent(request)) started_job.load()->requests.forget(*ours);
  return next(request);
}

}  // namespace pmpiaccel::runtime
