// PMPIACCEL_VERIFY finds mistakes, and none where there is none.
#include "suite/job.h"

namespace mpitest {
namespace {

void expect_findings(Job job, const Words& findings) {
  job.variables = {kVerify};
  job.may_log = true;
  const Launch launch(job);
  launch.expect_success();
  for (const std::string& finding : findings) {
    cr_expect_gt(lines_with(launch.err, {finding}), 0, "%s: %s", finding.c_str(), launch.story());
  }
}

}  // namespace

Test(verify, ranks_that_disagree) {
  expect_findings({.scenarios = {"ranks_disagree"}, .ranks = 3},
                  {"count, in bytes: rank 1 of the communicator has 20, and this one has 16",
                   "count, in bytes: rank 1 of the communicator has 0, and this one has 16",
                   "datatype: rank 1 of the communicator has MPI_FLOAT, and this one has MPI_INT",
                   "operation: rank 1 of the communicator has MPI_MAX, and this one has MPI_SUM",
                   "root: rank 1 of the communicator has 1, and this one has 0",
                   "count: rank 1 of the communicator sends 12 bytes, and this one expects 16",
                   "call: rank 1 of the communicator has MPI_Scan, and this one has MPI_Allreduce",
                   "rank 0 of the communicator sends MPI_INT, and this one expects MPI_FLOAT",
                   "operation: rank 1 of the communicator has MPI_BOR"});
}

Test(verify, buffers_that_overrun) {
  expect_findings({.scenarios = {"buffers_overrun"}},
                  {"on rank 1 of the communicator, the receive buffer reaches 4 bytes past the end "
                   "of its allocation of 1024 bytes",
                   "MPI_Send: the send buffer reaches 4 bytes past the end"});
}

Test(verify, wrong_results) {
  expect_findings({.scenarios = {"input_changes_too_early"}},
                  {"element 2 of the result is 2000.0625, but 2000 on host copies",
                   "the block from rank 1 of the communicator is not what that rank had"});
}

#define PASSES(name, routes, ...) \
  JOB_TEST(verify, name, routes, __VA_ARGS__, .variables = {kVerify})

PASSES(each_collective, ({oneshot, direct}),
       .scenarios = {"collectives_briefly", "collectives_from_each_root"}, .ranks = 3)
PASSES(rounding_and_nan, ({ring}),
       .scenarios = {"signs_and_widths", "nan_and_rounding", "locations"}, .ranks = 4,
       .forced = ring)
PASSES(other_operations, ({oneshot, staged}),
       .scenarios = {"bits_logic_and_complex", "long_doubles", "user_operation_in_rank_order"})
PASSES(datatypes, ({direct, staged}),
       .scenarios = {"exchanges_of_each_constructor", "from_the_bottom"}, .ranks = 3)
PASSES(memory_kinds, ({MESH, nccl, staged}),
       .scenarios = {"each_device_kind", "some_ranks_on_host"}, .ranks = 3)
PASSES(any_order, ({MESH, nccl}),
       .scenarios = {"restarted_reductions", "restarted_exchanges", "opposite_orders",
                     "peer_sits_in_another_call"},
       .ranks = 3)
PASSES(staged_calls, ({staged}), .scenarios = {"scans_and_alltoallw"}, .ranks = 3)
PASSES(between_groups, ({staged}), .scenarios = {"collectives_between_groups"}, .ranks = 5)
PASSES(across_nodes, ({MESH, nccl, staged}), .scenarios = {"across_nodes"}, .ranks = 4, .nodes = 2)

}  // namespace mpitest
