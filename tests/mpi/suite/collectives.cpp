// The collectives beyond Allreduce and Alltoallv, and the calls that work on buffers locally.
#include "suite/job.h"

namespace mpitest {
namespace {

constexpr Needs kApart = Needs::separate_gpus;
constexpr const char* kLeastScratch = "PMPIACCEL_SCRATCH=2M";

// The longer scenarios take turns among the sizes of job, unless soaking.
Words scenarios_for(Route route, int ranks) {
  Words scenarios{ranks == 3 || soaking() ? "collectives" : "collectives_briefly",
                  "collectives_from_each_root"};
  if (ranks == 2 || soaking()) scenarios.emplace_back("large_collectives");
  if (ranks == 4 || soaking()) {
    scenarios.insert(scenarios.end(),
                     {"collectives_in_reversed_order", "collectives_of_dense_types",
                      "collectives_at_odd_addresses"});
  }
  if (route != nccl && (ranks == 3 || soaking())) scenarios.emplace_back("reductions_beyond_nccl");
  if (route != nccl && (ranks == 2 || soaking())) scenarios.emplace_back("large_padded_reductions");
  for (std::string& scenario : scenarios) {
    if (route == direct) scenario += "=exchanges";
    if (route == ring || route == oneshot || route == twoshot) scenario += "=reductions";
  }
  return scenarios;
}

void sweep(Route route, Job job, Routes others = {}) {
  job.scenarios = scenarios_for(route, job.ranks);
  job.forced = route;
  if (route == shared) job.gpus = 1;
  others.insert(route);
  check(job, others);
}

}  // namespace

#define SWEEP_ON(route, count) \
  Test(collectives, route##_##count) { sweep(route, {.ranks = (count)}); }
#define SWEEP(count)       \
  SWEEP_ON(shared, count)  \
  SWEEP_ON(oneshot, count) \
  SWEEP_ON(twoshot, count) \
  SWEEP_ON(ring, count)    \
  SWEEP_ON(direct, count)  \
  SWEEP_ON(nccl, count)    \
  SWEEP_ON(staged, count)

SWEEP(1)
SWEEP(2)
SWEEP(3)
SWEEP(4)
SWEEP(5)

Test(collectives, shared_without_mappings) {
  for (const int ranks : {2, 3}) {
    sweep(shared, {.ranks = ranks, .variables = {kNoMappings, kLeastScratch}});
  }
}
Test(collectives, hierarchical_on_one_node) {
  sweep(hierarchical, {.ranks = 3, .gpus = 2, .needs = kApart});
}
Test(collectives, hierarchical_in_scratch) {
  sweep(hierarchical, {.ranks = 4, .gpus = 2, .needs = kApart, .variables = {kNoMappings}});
}

JOB_TEST(collectives, thresholds, ({MESH, nccl}), .scenarios = {"collectives_at_thresholds"},
         .ranks = 3, .needs = kApart)
JOB_TEST(collectives, thresholds_on_shared_gpus, ({hierarchical, staged}),
         .scenarios = {"collectives_at_the_cpus_threshold"}, .ranks = 3, .gpus = 2, .needs = kApart)
JOB_TEST(collectives, thresholds_without_mappings, ({shared}),
         .scenarios = {"collectives_at_the_cpus_threshold"}, .gpus = 1, .variables = {kNoMappings})
JOB_TEST(collectives, on_host, ({}), .scenarios = {"collectives_on_host"}, .ranks = 3)
JOB_TEST(collectives, mixed_memory, ({staged}),
         .scenarios = {"collectives_with_host_ranks=70", "collectives_with_one_buffer_on_host"},
         .ranks = 3)
JOB_TEST(collectives, mixed_memory_on_one_rank, ({staged}),
         .scenarios = {"collectives_with_one_buffer_on_host"}, .ranks = 1)
JOB_TEST(collectives, differing_types, ({staged}),
         .scenarios = {"collectives_of_differing_types", "reductions_by_a_users_operation"},
         .ranks = 3)
JOB_TEST(collectives, between_groups, ({staged}), .scenarios = {"collectives_between_groups"},
         .ranks = 5)
JOB_TEST(collectives, invalid, ({}), .scenarios = {"invalid_collectives"}, .ranks = 1)

ON_EACH_EXCHANGE_ROUTE(collectives, from_the_bottom, .scenarios = {"displacements_from_the_bottom"},
                       .ranks = 3, .counts_beyond_int = true)

#define IN_ORDER .scenarios = {"partial_sums_in_rank_order"}, .ranks = 3
JOB_TEST(collectives, reproducible, ({oneshot, twoshot, staged}), IN_ORDER, REPRODUCIBLE)
JOB_TEST(collectives, reproducible_on_one_gpu, ({shared, staged}), IN_ORDER, .gpus = 1,
         REPRODUCIBLE)
JOB_TEST(collectives, reproducible_on_two_nodes, ({staged}), IN_ORDER, .nodes = 2, REPRODUCIBLE)

#define ACROSS(name, route, others, ...) \
  Test(collectives_across, name) { sweep(route, {__VA_ARGS__}, Routes others); }

ACROSS(nccl_2, nccl, ({staged}), .nodes = 2)
ACROSS(nccl_4_by_turns, nccl, ({}), .ranks = 4, .nodes = by_turns(2))
ACROSS(hierarchical_2, hierarchical, ({nccl, staged}), .nodes = 2)
ACROSS(hierarchical_2_1, hierarchical, ({staged}), .ranks = 3, .nodes = 2)
ACROSS(hierarchical_by_nccl, hierarchical, ({staged}), .ranks = 5, .gpus = 1, .nodes = by_turns(3))
ACROSS(hierarchical_in_scratch, hierarchical, ({staged}), .ranks = 4, .gpus = 1, .nodes = {1, 3},
       .needs = kSimulator, .variables = {kNoMappings, kNoNccl})
ACROSS(staged_2, staged, ({}), .nodes = 2)
ACROSS(staged_1_2, staged, ({}), .ranks = 3, .nodes = {1, 2})

JOB_TEST(collectives_across, thresholds, ({nccl, staged}),
         .scenarios = {"collectives_at_thresholds_across_nodes"}, .ranks = 3, .nodes = 2)
JOB_TEST(collectives_across, by_messages, ({staged}),
         .scenarios = {"collectives_at_thresholds_across_nodes", "large_collectives"}, .ranks = 3,
         .nodes = 3, .needs = kSimulator, .variables = {kNoNccl}, .unavailable = {nccl})
JOB_TEST(collectives_across, mixed_memory, ({staged}),
         .scenarios = {"collectives_with_host_ranks=70000"}, .ranks = 3, .nodes = 2)
JOB_TEST(collectives_across, differing_types, ({staged}),
         .scenarios = {"collectives_of_differing_types", "reductions_by_a_users_operation"},
         .ranks = 4, .nodes = by_turns(3), .forced = nccl)

// Only without a report do host buffers take the shortcut. It must let no others through, and keep
// the ranks in step.
#define SHORTCUT_TEST(name, ...)                                                \
  Test(shortcut, name) {                                                        \
    Launch({__VA_ARGS__, .variables = {"PMPIACCEL_REPORT="}}).expect_success(); \
  }

SHORTCUT_TEST(collectives,
              .scenarios = {"collectives_on_host", "collectives_with_host_ranks=70",
                            "collectives_with_one_buffer_on_host", "collectives_briefly",
                            "scans_and_alltoallw"},
              .ranks = 3)
SHORTCUT_TEST(across_nodes,
              .scenarios = {"collectives_on_host", "collectives_with_host_ranks=70",
                            "collectives_with_host_ranks=70000"},
              .ranks = 3, .nodes = 2)
SHORTCUT_TEST(far_ahead,
              .scenarios = {"alternating_far_ahead", "opposite_kinds_far_ahead",
                            "host_rank_runs_ahead"},
              .ranks = 3)
SHORTCUT_TEST(neighbours, .scenarios = {"neighbours_in_a_grid", "neighbours_in_graphs"}, .ranks = 4)
SHORTCUT_TEST(datatypes,
              .scenarios = {"exchanges_of_each_constructor", "from_the_bottom",
                            "collectives_of_differing_types"},
              .ranks = 3)
SHORTCUT_TEST(invalid,
              .scenarios = {"invalid_collectives", "local_reductions", "packing",
                            "invalid_packing"},
              .ranks = 1)

JOB_TEST(staged_calls, scans_and_alltoallw, ({staged}), .scenarios = {"scans_and_alltoallw"},
         .ranks = 3)

Test(staged_calls, on_one_rank) {
  if (is_open_mpi()) cr_skip_test("on one rank, Open MPI 5.0's Alltoallw misplaces its block");
  check({.scenarios = {"scans_and_alltoallw"}, .ranks = 1}, {staged});
}

JOB_TEST(staged_calls, neighbours, ({staged}),
         .scenarios = {"neighbours_in_a_grid", "neighbours_in_graphs"}, .ranks = 4)
JOB_TEST(staged_calls, local, ({staged}), .scenarios = {"local_reductions", "packing"}, .ranks = 1)
JOB_TEST(staged_calls, invalid_packing, ({staged}), .scenarios = {"invalid_packing"}, .ranks = 1)

}  // namespace mpitest
