// PMPIACCEL_TIMEOUT.
#include "suite/job.h"

namespace mpitest {
namespace {

constexpr const char* kOneSecond = "PMPIACCEL_TIMEOUT=1";
constexpr const char* kComm = R"(on "the \"rows\"")";

// The scenario checks the errors, and this what is said of them.
void expect_recovery(Job job, const Words& message, const Routes& routes = {}) {
  job.variables.emplace_back(kOneSecond);
  job.may_log = true;
  if (job.forced == shared) job.gpus = 1;
  const Launch launch(job);
  launch.expect_success();
  cr_expect_gt(lines_with(launch.err, message), 0, "%s", launch.story());
  cr_expect(routes_in(launch.report()) == routes, "%s", launch.story());
}

void expect_end(Job job, const Words& message) {
  job.variables.emplace_back(kOneSecond);
  const Launch launch(job);
  launch.expect_failure();
  cr_expect_gt(lines_with(launch.err, message), 0, "%s", launch.story());
}

}  // namespace

Test(timeouts, name_the_late_rank) {
  expect_recovery({.scenarios = {"a_rank_comes_too_late=0"}, .ranks = 3},
                  {"after 1 s", "MPI_Allreduce", kComm, "rank 2 had not made the call"});
  expect_recovery({.scenarios = {"a_rank_comes_too_late=1"}, .ranks = 3, .gpus = 1},
                  {"MPI_Iallreduce", kComm, "rank 2 had not made the call"});
  expect_recovery({.scenarios = {"a_rank_comes_too_late=2"}},
                  {"MPI_Allreduce_init", kComm, "rank 1 had not made the call"});
}

Test(timeouts, across_nodes) {
  for (const char* scenario : {"a_rank_comes_too_late=0", "a_rank_comes_too_late=1"}) {
    expect_recovery({.scenarios = {scenario}, .ranks = 4, .nodes = 2},
                    {kComm, "rank 3 had not made the call"});
  }
}

Test(timeouts, name_the_busy_rank) {
  expect_recovery({.scenarios = {"a_stream_never_ends"}, .needs = Needs::separate_gpus},
                  {kComm, "rank 1 had made the call, but had earlier GPU work left"});
}

#define ABORTS(route)                                                               \
  Test(timeouts, abort_##route) {                                                   \
    expect_recovery({.scenarios = {"a_rank_freezes_after_its_vote"},                \
                     .forced = (route),                                             \
                     .needs = Needs::simulator},                                    \
                    {"rank 0's MPI_Iallreduce", "all ranks had arrived"}, {route}); \
  }
ABORTS(oneshot)
ABORTS(twoshot)
ABORTS(ring)
ABORTS(nccl)
ABORTS(shared)
ABORTS(staged)

Test(timeouts, are_fatal_by_default) {
  expect_end({.scenarios = {"a_rank_never_comes=MPI_Allreduce"}},
             {"MPI_COMM_WORLD", "rank 1 had not made the call"});
}

Test(timeouts, under_verify) {
  expect_end(
      {.scenarios = {"a_rank_never_comes=MPI_Allreduce"}, .variables = {"PMPIACCEL_VERIFY=1"}},
      {"MPI_Allreduce: ", "a rank was late"});
}

// Small calls across nodes are staged into the MPI's own.
Test(timeouts, end_a_process_that_is_inside_the_mpi) {
  expect_end({.scenarios = {"a_rank_never_comes=MPI_Allreduce"}, .nodes = 2},
             {"MPI_Allreduce on \"MPI_COMM_WORLD\"", "the process ends"});
}
Test(timeouts, end_a_process_that_waits_for_the_mpi) {
  expect_end({.scenarios = {"a_rank_never_comes=MPI_Iallreduce"}, .nodes = 2},
             {"MPI_Iallreduce on \"MPI_COMM_WORLD\"", "the process ends"});
}

JOB_TEST(timeouts, spare_a_slow_program, ({staged}), .scenarios = {"slow_but_in_time"}, .nodes = 2,
         .variables = {kOneSecond})

}  // namespace mpitest
