#include "runtime/collectives.h"

#include "runtime/handlers.h"

namespace pmpiaccel::runtime {

int perform(Job& job, Team& team, CallArguments arguments, MPI_Request* request) {
  if (!team.board) {
    arguments.no_vote = team.no_board;
  } else if (!arguments.entry && arguments.no_vote == nullptr) {
    arguments.no_vote =
        job.resources->node->broken() ? "an earlier call failed on this node" : plan::kSomeOnHost;
  }

  if (arguments.blocking) {
    Operation operation(job, team, std::move(arguments));
    job.progress->wait_until([&] { return operation.poll(); });
    return operation.report();
  }
  auto operation = std::make_shared<Operation>(job, team, std::move(arguments));
  if (const Track* track = operation->track()) {
    job.progress->submit(track, operation);
  } else {
    // The MPI's collectives match by order, so its call can't be left for later.
    job.progress->wait_until([&] { return operation->poll() || operation->started_mpi(); });
    if (operation->finished()) return operation->report();
  }
  *request = job.requests.add(std::move(operation));
  return MPI_SUCCESS;
}

int after_new_communicator(MPI_Comm comm) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr) return MPI_SUCCESS;
  return guarded("creating a communicator", comm, [&] {
    job->teams.adopt(comm);
    return MPI_SUCCESS;
  });
}

}  // namespace pmpiaccel::runtime
