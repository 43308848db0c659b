// The routes across nodes: the sweep and the scenarios, spread over several placements of ranks.
#include <dlfcn.h>

#include "suite/job.h"

namespace mpitest {
namespace {

constexpr const char* kSmallSegments = "PMPIACCEL_SEGMENT=20K";

// Every call must take its proper route, and some must take each of these.
void expect_among_routes(const Launch& launch, const Routes& routes) {
  launch.expect_success();
  Routes all = routes_in(launch.report());
  all.insert(routes.begin(), routes.end());
  launch.expect_routes(all);
}

void check_across(const Job& job) {
  expect_among_routes(Launch(job), {job.forced == automatic ? nccl : job.forced});
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words reductions() { return {"small_counts", "alignments", "thresholds_across_nodes"}; }
Words every_kind() { return {"every_type_and_operation", "every_short_count"}; }
Words large() { return {"large_counts", "large_messages_beyond_nccl"}; }
Words exchanges() { return {"exchanges", "calls_without_data", "exchange_with_a_null_rank"}; }

void sweep(Job job) {
  job.scenarios = reductions() + (soaking() ? every_kind() + large() : Words()) + job.scenarios;
  if (job.forced != netring && job.forced != bcube) job.scenarios = job.scenarios + exchanges();
  check_across(job);
}

// Runs the job on each of the routes, and gives each its own placement of the ranks.
void spread(Job job, std::vector<Route> routes, std::size_t turn) {
  const std::map<int, std::vector<Nodes>> placements{
      {2, {2}}, {3, {{1, 2}, by_turns(2), 3}}, {4, {2, {1, 3}, by_turns(2), {1, 2, 1}, 4}}};
  const std::vector<Nodes>& choices = placements.at(job.ranks);
  if (soaking()) routes.insert(routes.end(), {nccl, hierarchical, netring, bcube});
  for (const Route route : routes) {
    job.forced = route;
    job.nodes = choices[turn++ % choices.size()];
    check_across(job);
  }
  // On shared GPUs, with NCCL among their leaders.
  if (job.gpus > 0 || job.ranks == 2) return;
  job.forced = hierarchical;
  job.nodes = choices[turn % 2];
  job.gpus = 1;
  check_across(job);
}

void expect_fallback(Job job, const Routes& routes) {
  job.scenarios = {"peer_sits_in_another_call", "each_call", "thresholds_across_nodes"};
  job.needs = kSimulator;
  job.may_log = true;
  expect_among_routes(Launch(job), routes);
}

void expect_survival(const char* scenario, Route route, const Words& faults, int gpus = 0) {
  for (const std::string& fault : faults) {
    check_across({.scenarios = {text(scenario, '=', fault)},
                  .ranks = 4,
                  .gpus = gpus,
                  .nodes = {2, 1, 1},
                  .forced = route,
                  .needs = kSimulator,
                  .may_log = true});
  }
}

bool gets_thread_multiple(int nodes, const Words& variables, const std::string& script = "") {
  const Launch launch({.nodes = nodes,
                       .needs = kSimulator,
                       .variables = variables,
                       .script = script,
                       .program = "host-only"});
  launch.expect_success();
  return launch.has_file("thread-multiple");
}

}  // namespace

#define SWEEP(name, ...) \
  Test(cluster_sweep, name) { sweep({__VA_ARGS__}); }

SWEEP(nccl_2_2, .scenarios = {"exchanges_beyond_scratch"}, .ranks = 4, .nodes = 2, .forced = nccl)
SWEEP(nccl_3_by_turns, .scenarios = every_kind(), .ranks = 3, .nodes = by_turns(2), .forced = nccl)
SWEEP(nccl_1_2_1_1, .ranks = 5, .nodes = {1, 2, 1, 1}, .forced = nccl)

SWEEP(hierarchical_1_4, .scenarios = {"levels_use=mpi,buffers", "only_remote_blocks_are_staged"},
      .ranks = 5, .nodes = {1, 4}, .forced = hierarchical, .needs = kSimulator)
SWEEP(hierarchical_3_1_2, .ranks = 6, .nodes = {3, 1, 2}, .forced = hierarchical,
      .variables = {kSmallSegments})
SWEEP(hierarchical_in_scratch,
      .scenarios = large() + Words{"levels_use=mpi,scratch", "exchanges_beyond_scratch"},
      .ranks = 3, .nodes = by_turns(2), .forced = hierarchical, .needs = kSimulator,
      .variables = {kNoMappings, "PMPIACCEL_SCRATCH=2M"})
SWEEP(hierarchical_by_nccl,
      .scenarios = {"levels_use=nccl,buffers", "only_remote_blocks_are_staged"}, .ranks = 5,
      .gpus = 2, .nodes = by_turns(2), .forced = hierarchical, .needs = kSimulator)
SWEEP(hierarchical_by_nccl_in_scratch,
      .scenarios = large() + Words{"levels_use=nccl,scratch", "exchanges_beyond_scratch"},
      .ranks = 4, .gpus = 1, .nodes = {1, 2, 1}, .forced = hierarchical, .needs = kSimulator,
      .variables = {kNoMappings, "PMPIACCEL_SCRATCH=2M"})
SWEEP(hierarchical_shared_without_nccl, .scenarios = {"levels_use=mpi,buffers"}, .ranks = 7,
      .gpus = 2, .nodes = {1, 3, 1, 2}, .forced = hierarchical, .needs = kSimulator,
      .variables = {kNoNccl, kSmallSegments})
SWEEP(hierarchical_every_kind, .scenarios = every_kind() + Words{"exchanges_beyond_scratch"},
      .ranks = 3, .gpus = 1, .nodes = 2, .forced = hierarchical)
SWEEP(hierarchical_on_one_node, .scenarios = large() + Words{"levels_use=buffers"}, .ranks = 5,
      .gpus = 2, .forced = hierarchical, .needs = kSimulator)
SWEEP(hierarchical_on_one_node_in_scratch,
      .scenarios = {"levels_use=scratch", "exchanges_beyond_scratch"}, .ranks = 3, .gpus = 2,
      .forced = hierarchical, .needs = kSimulator, .variables = {kNoMappings})

SWEEP(netring_2, .scenarios = large(), .nodes = 2, .forced = netring)
SWEEP(netring_3, .scenarios = every_kind(), .ranks = 3, .nodes = 3, .forced = netring,
      .variables = {kSmallSegments})
SWEEP(netring_5_by_turns, .ranks = 5, .gpus = 1, .nodes = by_turns(4), .forced = netring)
SWEEP(netring_1_3, .ranks = 4, .nodes = {1, 3}, .forced = netring)

SWEEP(bcube_3, .scenarios = every_kind() + large(), .ranks = 3, .nodes = 3, .forced = bcube)
SWEEP(bcube_4_by_turns, .ranks = 4, .nodes = by_turns(2), .forced = bcube,
      .variables = {kSmallSegments})
SWEEP(bcube_3_1_2, .ranks = 6, .gpus = 1, .nodes = {3, 1, 2}, .forced = bcube)
SWEEP(bcube_7, .ranks = 7, .nodes = 4, .forced = bcube)

SWEEP(staged_3_by_turns, .scenarios = large(), .ranks = 3, .nodes = by_turns(2), .forced = staged)
SWEEP(staged_1_2_1, .ranks = 4, .nodes = {1, 2, 1}, .forced = staged)
SWEEP(automatic_3, .scenarios = large(), .ranks = 3, .nodes = 3)
SWEEP(automatic_1_4, .ranks = 5, .nodes = {1, 4})

JOB_TEST(cluster_sweep, automatic_on_shared_gpus, ({hierarchical, staged}),
         .scenarios = reductions() + exchanges(), .ranks = 5, .gpus = 1, .nodes = by_turns(2))

#define SPREAD(name, routes, ...) \
  Test(cluster, name) { spread({__VA_ARGS__}, std::vector<Route> routes, __LINE__); }

SPREAD(requests, ({automatic, bcube}),
       .scenarios = {"result_before_the_wait", "free_and_cancel_are_refused", "many_pending"},
       .ranks = 3)
SPREAD(ways_to_complete, ({nccl, netring, staged}), .scenarios = {"each_way_to_complete"},
       .ranks = 2)
SPREAD(far_ahead, ({nccl}), .scenarios = {"alternating_far_ahead", "opposite_kinds_far_ahead"},
       .ranks = 3)
SPREAD(late_peer, ({nccl, hierarchical, netring, bcube}),
       .scenarios = {"device_waits_before_the_peer_starts", "tests_of_an_open_request",
                     "call_drives_a_large_message", "exchange_drives_a_message"},
       .variables = {"CUDA_MODULE_LOADING=LAZY", "SIM_ALLOCATION_WAITS=1"})
SPREAD(progress, ({nccl, hierarchical, netring}),
       .scenarios = {"peer_sits_in_another_call", "opposite_orders", "cycle_of_pairs",
                     "first_call_on_a_copy_while_one_is_pending"},
       .ranks = 3)
SPREAD(back_to_back, ({hierarchical}), .scenarios = {"back_to_back"}, .ranks = 3)
SPREAD(overlap, ({nccl, hierarchical, netring, bcube}),
       .scenarios = {"finishes_with_no_mpi_call", "idle_library_sleeps",
                     "pending_beside_a_staged_call", "wildcards_match_nothing"},
       .ranks = 3)
SPREAD(persistent, ({nccl, hierarchical, netring, bcube}),
       .scenarios = {"restarted_reductions", "persistent_requests_in_every_way",
                     "misused_persistent_requests", "restarted_with_a_host_rank"},
       .ranks = 4)
SPREAD(exchanges_among_other_calls, ({nccl, hierarchical}),
       .scenarios = {"each_call", "exchange_beside_a_receive", "exchanges_in_opposite_orders",
                     "restarted_exchanges", "exchange_after_the_default_stream",
                     "nonblocking_exchanges_of_mixed_ranks", "host_rank_runs_ahead"},
       .ranks = 3)
SPREAD(streams, ({nccl, hierarchical, netring, bcube}),
       .scenarios = {"start_returns_while_the_default_stream_is_busy", "after_the_default_stream",
                     "after_memset_and_memcpy", "beside_another_stream",
                     "result_is_visible_to_every_stream"},
       .ranks = 3)
// With no vote, even the call that starts it waits for the default stream.
JOB_TEST(cluster, streams_when_staged, ({staged}),
         .scenarios = {"after_the_default_stream", "after_memset_and_memcpy",
                       "beside_another_stream", "result_is_visible_to_every_stream"},
         .ranks = 3, .nodes = by_turns(2), .forced = staged)
SPREAD(threads, ({hierarchical, bcube}),
       .scenarios = {"a_thread_for_each_step", "a_communicator_for_each_thread",
                     "overlapping_calls_from_threads"},
       .ranks = 3)
SPREAD(memory_kinds, ({nccl, hierarchical, netring}),
       .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .ranks = 3)
SPREAD(two_gpus, ({nccl, hierarchical, bcube}),
       .scenarios = {"two_gpus_by_turns", "buffers_on_different_gpus"}, .ranks = 3, .gpus = 2,
       .needs = Needs::separate_gpus)
SPREAD(mixed_ranks, ({nccl}),
       .scenarios = {"some_ranks_on_host", "one_buffer_on_host", "host_rank_first",
                     "device_rank_first", "mixed_and_device_calls_by_turns"},
       .ranks = 3)
SPREAD(rank_order, ({nccl, hierarchical, netring, bcube}),
       .scenarios = {"user_operation_in_rank_order", "signs_and_widths", "nan_and_rounding",
                     "locations"},
       .ranks = 4)
SPREAD(datatypes, ({nccl, hierarchical, staged}),
       .scenarios = {"each_call", "exchanges_of_each_constructor", "from_the_bottom",
                     "reductions_of_each_constructor", "gaps_of_another_request"},
       .ranks = 3)
SPREAD(communicators, ({automatic}), .scenarios = {"copies", "parts_and_new_orders"}, .ranks = 4)
SPREAD(communicators_come_and_go, ({nccl, netring}),
       .scenarios = {"splits_by_turns", "freed_with_a_call_pending"}, .ranks = 4)
SPREAD(no_leak, ({nccl}), .scenarios = {"many_copies", "copies_leave_no_memory_behind"}, .ranks = 3)
SPREAD(mistakes, ({nccl}),
       .scenarios = {"invalid_reductions", "invalid_exchanges", "mistake_on_one_rank"})
SPREAD(reset_then_finalize, ({nccl}), .scenarios = {"reset_then_finalize"}, .ranks = 3)
SPREAD(finalize_at_exit, ({netring}), .scenarios = {"finalize_at_exit"}, .ranks = 3)
SPREAD(calls_during_finalize, ({nccl, bcube}), .scenarios = {"calls_during_finalize=across_nodes"},
       .ranks = 3)

// If a group itself is on several nodes, MPICH 4.0 gets large sums wrong, on host memory too.
JOB_TEST(cluster, between_groups, ({nccl, staged}), .scenarios = {"intercommunicators"}, .ranks = 4,
         .nodes = {1, 3})
JOB_TEST(cluster, reset_then_go_on, ({nccl, staged}), .scenarios = {"reset_then_go_on"}, .ranks = 3,
         .nodes = 2)
JOB_TEST(cluster, nothing_outlives_finalize, ({MESH, nccl, shared, staged}),
         .scenarios = {"nothing_outlives_finalize"}, .ranks = 3, .nodes = 2, .needs = kSimulator)

#define ANY_ORDER(name, ...)                                                                 \
  JOB_TEST(cluster_order, name, ({nccl}),                                                    \
           .scenarios = {"overlapping_calls_in_any_order", "overlapping_calls_from_threads", \
                         "opposite_orders"},                                                 \
           __VA_ARGS__)

ANY_ORDER(on_a_grid, .ranks = 4, .nodes = 2, .forced = nccl)
ANY_ORDER(when_launches_block, .ranks = 4, .nodes = by_turns(2), .forced = nccl,
          .variables = {"CUDA_LAUNCH_BLOCKING=1"})
ANY_ORDER(when_nccl_does_not_block, .ranks = 4, .nodes = 4, .forced = nccl,
          .variables = {"NCCL_COMM_BLOCKING=0"})
ANY_ORDER(when_allocations_wait, .ranks = 6, .nodes = {3, 1, 2}, .forced = nccl,
          .variables = {"SIM_ALLOCATION_WAITS=1"})

JOB_TEST(cluster_votes, a_large_iallreduce_takes_nccl_and_needs_no_mpi_call, ({nccl}),
         .scenarios = {"finishes_with_no_mpi_call=large"}, .ranks = 4, .nodes = 2)
JOB_TEST(cluster_votes, are_skipped_after_many_on_host, ({nccl, staged}),
         .scenarios = {"device_calls_after_many_on_host"}, .ranks = 3, .nodes = by_turns(2))
JOB_TEST(cluster_votes, are_kept_while_calls_alternate, ({nccl}),
         .scenarios = {"host_and_device_calls_by_turns"}, .ranks = 3, .nodes = 3)
JOB_TEST(cluster_votes, on_host_memory, ({staged}), .scenarios = {"host_calls_in_every_form"},
         .ranks = 4, .nodes = {1, 3})
JOB_TEST(cluster_votes, on_host_memory_without_threads, ({}),
         .scenarios = {"host_calls_in_every_form"}, .nodes = 2, .variables = {kNoThreadMultiple})

Test(cluster_votes, need_thread_multiple_for_nonblocking_calls) {
  const Launch launch({.scenarios = {"large_calls_beside_a_receive", "each_call"},
                       .ranks = 3,
                       .nodes = 2,
                       .variables = {kNoThreadMultiple}});
  launch.expect_success();
  launch.expect_routes({nccl, staged});
  for (const char* call : {"MPI_Iallreduce", "MPI_Ialltoallv"}) {
    const auto says_why = [&](const Row& row) {
      return row.call == call && lines_with(row.reason, {"MPI_THREAD_MULTIPLE"}) == 1;
    };
    cr_expect(std::ranges::any_of(launch.report(), says_why), "%s", call);
  }
}

Test(cluster_votes, thread_level_is_raised_only_across_nodes) {
  cr_expect(gets_thread_multiple(2, {}));
  cr_expect_not(gets_thread_multiple(1, {}));
  cr_expect(gets_thread_multiple(1, {"PMPIACCEL_THREAD_MULTIPLE=1"}));
  cr_expect_not(gets_thread_multiple(2, {kNoThreadMultiple}));
  cr_expect_not(gets_thread_multiple(2, {"PMPIACCEL_ENABLE=0"}));
}

Test(cluster_votes, thread_level_is_kept_without_a_driver) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) cr_skip_test("needs a machine with no driver");
  cr_expect_not(gets_thread_multiple(2, {}, "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH#*/sim}"));
}

Test(cluster_set_up, nccl_is_missing_on_one_node) {
  Job job{.ranks = 3,
          .nodes = 3,
          .script = text("[ $SIM_NODE != 1 ] || export ", kNoNccl),
          .unavailable = {nccl}};
  expect_fallback(job, {bcube, netring});
  job.nodes = {1, 2};
  expect_fallback(job, {hierarchical});
}

Test(cluster_set_up, nccl_fails_on_one_rank) {
  for (const char* fault : {"SIM_FAIL=ncclGetUniqueId@0", "SIM_FAIL=ncclCommInitRank@2"}) {
    expect_fallback({.ranks = 3, .nodes = 2, .variables = {fault}, .unavailable = {nccl}},
                    {hierarchical});
  }
  expect_fallback({.ranks = 3, .gpus = 1, .nodes = 2, .variables = {"SIM_FAIL=ncclCommInitRank@2"}},
                  {hierarchical});
}

Test(cluster_set_up, ipc_fails_on_one_rank) {
  for (const char* fault : {"SIM_FAIL=cuIpcOpenMemHandle@1", "SIM_FAIL=cuIpcGetMemHandle@2"}) {
    expect_fallback({.ranks = 3,
                     .gpus = 1,
                     .nodes = {1, 2},
                     .variables = {fault},
                     .unavailable = {hierarchical}},
                    {bcube, netring});
  }
  expect_fallback({.ranks = 3,
                   .nodes = {1, 2},
                   .forced = hierarchical,
                   .variables = {"SIM_FAIL=cuIpcOpenMemHandle@1"},
                   .unavailable = {hierarchical}},
                  {nccl});
}

Test(cluster_set_up, kernels_fail_on_one_rank) {
  expect_fallback({.ranks = 3,
                   .nodes = 2,
                   .variables = {"SIM_FAIL=cuModuleLoadData@2", kNoNccl},
                   .unavailable = {nccl, hierarchical, netring, bcube}},
                  {staged});
}

JOB_TEST(cluster_set_up, one_node_has_no_shared_memory, ({staged}),
         .scenarios = {"each_call", "thresholds_across_nodes"}, .ranks = 4, .nodes = 2,
         .needs = kSimulator, .variables = {"SIM_FAIL=memfd_create@2"},
         .unavailable = {nccl, hierarchical, netring, bcube}, .may_log = true)

Test(cluster_faults, in_a_reduction) {
  const char* scenario = "fault_in_a_reduction_across_nodes";
  expect_survival(scenario, nccl, {"ncclAllReduce:1", "ncclAllReduce:1,nonblocking"});
  expect_survival(scenario, hierarchical, {"cuLaunchKernel:1", "cuMemcpyAsync:2,nonblocking"});
  expect_survival(scenario, netring, {"cuLaunchKernel:2,nonblocking", "cuMemcpyAsync:1"});
  expect_survival(scenario, bcube, {"cuLaunchKernel:1", "cuMemcpyAsync:3,nonblocking"});
}

JOB_TEST(cluster_faults, in_a_staged_call, ({staged}),
         .scenarios = {"fault_in_a_staged_call_across_nodes=cuMemcpyAsync:1"}, .ranks = 3,
         .nodes = 2, .needs = kSimulator, .may_log = true)

Test(cluster_faults, in_an_exchange) {
  const char* scenario = "fault_in_an_exchange_across_nodes";
  expect_survival(scenario, nccl, {"ncclSend:2", "ncclGroupEnd:1,nonblocking"});
  expect_survival(scenario, hierarchical, {"cuLaunchKernel:1,nonblocking", "cuMemcpyAsync:2"});
  expect_survival(scenario, hierarchical, {"cuMemcpyAsync:1"}, 1);
}

}  // namespace mpitest
