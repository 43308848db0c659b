// Whatever a call may be given: memory, operations, datatypes, communicators, and mistakes.
#include "suite/job.h"

namespace mpitest {

JOB_TEST(memory, device_kinds, ({MESH, nccl}),
         .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .ranks = 3)
JOB_TEST(memory, device_kinds_when_staged, ({staged}),
         .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .forced = staged)
JOB_TEST(memory, host_kinds, ({}), .scenarios = {"each_host_kind"})
JOB_TEST(memory, mixed_ranks, ({oneshot, staged}),
         .scenarios = {"some_ranks_on_host", "one_buffer_on_host",
                       "mixed_and_device_calls_by_turns"},
         .ranks = 4)
JOB_TEST(memory, host_rank_first, ({staged}), .scenarios = {"host_rank_first"}, .ranks = 3)
JOB_TEST(memory, device_rank_first, ({staged}), .scenarios = {"device_rank_first"}, .ranks = 3)
JOB_TEST(memory, host_rank_runs_ahead, ({direct, staged}), .scenarios = {"host_rank_runs_ahead"},
         .ranks = 3)
JOB_TEST(memory, two_gpus_by_turns, ({MESH, nccl}), .scenarios = {"two_gpus_by_turns"},
         .needs = Needs::separate_gpus)
JOB_TEST(memory, buffers_on_different_gpus, ({oneshot, nccl, staged}),
         .scenarios = {"buffers_on_different_gpus"}, .needs = Needs::separate_gpus)
JOB_TEST(memory, two_gpus_when_staged, ({staged}),
         .scenarios = {"two_gpus_by_turns", "buffers_on_different_gpus"}, .forced = staged,
         .needs = Needs::separate_gpus)
ON_EACH_ROUTE(memory, addresses_are_reused, .scenarios = {"addresses_are_reused"})
JOB_TEST(memory, one_address_as_device_then_host, ({oneshot}),
         .scenarios = {"one_address_as_device_then_host"}, .needs = Needs::simulator)

JOB_TEST(shared_gpus, four_ranks_on_one, ({shared}), .scenarios = {"each_call"}, .ranks = 4,
         .gpus = 1)
JOB_TEST(shared_gpus, twelve_ranks_on_one, ({shared}), .scenarios = {"each_call"}, .ranks = 12,
         .gpus = 1)
JOB_TEST(shared_gpus, memory_that_cannot_be_exported, ({shared}),
         .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .ranks = 3, .gpus = 1)
JOB_TEST(shared_gpus, parts_and_new_orders, ({shared}), .scenarios = {"parts_and_new_orders"},
         .ranks = 4, .gpus = 1)
JOB_TEST(shared_gpus, buffers_are_used_directly, ({shared}),
         .scenarios = {"large_messages_are_not_copied"}, .ranks = 3, .gpus = 1,
         .needs = Needs::simulator)
JOB_TEST(shared_gpus, mappings_keep_to_the_budget, ({shared}),
         .scenarios = {"mappings_keep_to_20_mib"}, .gpus = 1, .needs = Needs::simulator,
         .variables = {"PMPIACCEL_MAP_BUDGET=20 MiB"})
JOB_TEST(shared_gpus, freed_buffers_are_unmapped, ({shared}),
         .scenarios = {"freed_buffers_are_unmapped"}, .gpus = 1, .needs = Needs::simulator)
JOB_TEST(shared_gpus, reset_then_go_on, ({shared, staged}), .scenarios = {"reset_then_go_on"},
         .gpus = 1)
JOB_TEST(shared_gpus, three_ranks_on_two, ({hierarchical, staged}), .scenarios = {"each_call"},
         .ranks = 3, .gpus = 2, .needs = Needs::separate_gpus)
JOB_TEST(shared_gpus, ring_is_forced, ({ring, shared}), .scenarios = {"each_call"}, .ranks = 3,
         .gpus = 1, .forced = ring)
JOB_TEST(shared_gpus, nccl_is_forced_and_refuses, ({shared}), .scenarios = {"each_call"}, .gpus = 1,
         .forced = nccl, .needs = Needs::simulator, .unavailable = {nccl}, .may_log = true)
JOB_TEST(shared_gpus, nccl_is_forced_with_host_ids, ({nccl}), .scenarios = {"each_call"}, .gpus = 1,
         .forced = nccl, .script = "export NCCL_HOSTID=rank-$PMI_RANK")

#define SPELLED_OUT_ON(route)             \
  ON_ROUTE(route, semantics, spelled_out, \
           .scenarios = {"signs_and_widths", "nan_and_rounding", "locations"}, .ranks = 4)

SPELLED_OUT_ON(ring)
SPELLED_OUT_ON(oneshot)
SPELLED_OUT_ON(twoshot)
SPELLED_OUT_ON(shared)
SPELLED_OUT_ON(staged)
JOB_TEST(semantics, signs_and_nan_on_nccl, ({oneshot, nccl}),
         .scenarios = {"signs_and_widths", "nan_and_rounding"}, .ranks = 4, .forced = nccl)
JOB_TEST(semantics, bits_logic_and_complex, ({oneshot}), .scenarios = {"bits_logic_and_complex"})
JOB_TEST(semantics, bits_logic_and_complex_on_staged, ({staged}),
         .scenarios = {"bits_logic_and_complex"}, .forced = staged)
JOB_TEST(semantics, operations_without_a_kernel, ({staged}),
         .scenarios = {"long_doubles", "user_operation_in_rank_order"}, .ranks = 3)

JOB_TEST(reproducible, on_a_gpu_each, ({oneshot, twoshot, staged}),
         .scenarios = {"sums_in_rank_order"}, .ranks = 5, REPRODUCIBLE)
JOB_TEST(reproducible, on_one_gpu, ({shared, staged}), .scenarios = {"sums_in_rank_order"},
         .ranks = 5, .gpus = 1, REPRODUCIBLE)
JOB_TEST(reproducible, on_two_nodes, ({staged}), .scenarios = {"sums_in_rank_order"}, .ranks = 5,
         .nodes = 2, REPRODUCIBLE)
JOB_TEST(reproducible, ring_refuses, ({oneshot, twoshot, staged}),
         .scenarios = {"sums_in_rank_order"}, .ranks = 3, .forced = ring, REPRODUCIBLE)
JOB_TEST(reproducible, nccl_refuses, ({oneshot, twoshot, staged}),
         .scenarios = {"sums_in_rank_order"}, .ranks = 3, .forced = nccl, REPRODUCIBLE)

JOB_TEST(datatypes, exchanges, ({direct, staged}), .scenarios = {"exchanges_of_each_constructor"},
         .ranks = 3)
JOB_TEST(datatypes, exchanges_when_staged, ({staged}),
         .scenarios = {"exchanges_of_each_constructor", "from_the_bottom"}, .forced = staged)
JOB_TEST(datatypes, reductions, ({staged}),
         .scenarios = {"reductions_of_each_constructor", "gaps_of_another_request"}, .ranks = 3)
JOB_TEST(datatypes, reductions_on_one_rank, ({staged}),
         .scenarios = {"reductions_of_each_constructor"}, .ranks = 1)
JOB_TEST(datatypes, short_rows, ({staged}), .scenarios = {"short_rows_are_packed_by_a_kernel"})
JOB_TEST(datatypes, short_rows_without_the_kernel, ({staged}),
         .scenarios = {"exchanges_of_each_constructor"}, .forced = staged,
         .needs = Needs::simulator, .variables = {"SIM_FAIL=cuModuleLoadData"})
JOB_TEST(datatypes, from_the_bottom, ({direct, staged}), .scenarios = {"from_the_bottom"},
         .ranks = 3)

JOB_TEST(communicators, copies, ({MESH, nccl, shared}), .scenarios = {"copies"}, .ranks = 3)
JOB_TEST(communicators, parts_and_topologies, ({MESH, nccl}),
         .scenarios = {"parts_and_new_orders", "topologies"}, .ranks = 4)
JOB_TEST(communicators, parts_when_staged, ({staged}), .scenarios = {"parts_and_new_orders"},
         .ranks = 4, .forced = staged)
JOB_TEST(communicators, between_groups, ({MESH, nccl, staged}), .scenarios = {"intercommunicators"},
         .ranks = 3)
JOB_TEST(communicators, two_nodes, ({MESH, nccl, staged}), .scenarios = {"across_nodes"},
         .ranks = 4, .nodes = 2)
JOB_TEST(communicators, uneven_nodes_by_turns, ({MESH, nccl, shared, staged}),
         .scenarios = {"across_nodes"}, .ranks = 5, .nodes = by_turns(3))
JOB_TEST(communicators, session_after_init, ({oneshot, direct}),
         .scenarios = {"session_after_init"})
ON_EACH_ROUTE(communicators, come_and_go,
              .scenarios = {"splits_by_turns", "freed_with_a_call_pending"}, .ranks = 4)
ON_EACH_ROUTE(communicators, many_copies, .scenarios = {"many_copies"})

#ifdef OPEN_MPI
Test(arguments, alltoallv_within_one_buffer) {
  const Launch launch(
      {.scenarios = {"alltoallv_within_one_buffer"}, .needs = Needs::separate_gpus, .seconds = 30});
  launch.expect_success();
  cr_expect(routes_in(launch.report()) == Routes({staged, direct}));
}
#endif

// Without MPI_Init there is no report, so the log has to show the route.
Test(communicators, session_alone) {
  const Launch launch(
      {.scenarios = {"session_alone"}, .variables = {"PMPIACCEL_LOG=info"}, .may_log = true});
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {"warn", "MPI_Init"}), 1, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {" took "}), 3, "%s", launch.story());
  for (const char* call : kMainCallNames) {
    cr_expect_eq(lines_with(launch.err, {call, " took staged"}), 1, "%s", launch.story());
  }
}

Test(communicators, as_many_as_without_the_library) {
  if (is_open_mpi()) cr_skip_test("Open MPI allows more communicators than a node has room for");
  const Launch bare({.scenarios = {"count_possible_copies"}, .preload = false});
  const Launch loaded({.scenarios = {"count_possible_copies=device"}});
  cr_assert_eq(bare.status, 0, "%s", bare.story());
  cr_assert_eq(loaded.status, 0, "%s", loaded.story());
  loaded.expect_routes({oneshot});
  cr_expect_geq(std::stoi(loaded.out), std::stoi(bare.out) - 2);
}

JOB_TEST(invalid, reductions, ({MESH, nccl}), .scenarios = {"invalid_reductions"})
JOB_TEST(invalid, exchanges, ({direct}), .scenarios = {"invalid_exchanges"})
JOB_TEST(invalid, receive_count_too_large, ({staged}), .scenarios = {"receive_count_too_large"})
JOB_TEST(invalid, on_one_rank, ({oneshot}), .scenarios = {"mistake_on_one_rank"})

Test(invalid, is_fatal_by_default) {
  const Launch launch({.scenarios = {"fatal_mistake"}, .ranks = 1});
  launch.expect_failure();
  // In the words of MPICH, or of Open MPI.
  cr_expect_gt(lines_with(launch.err, {"Invalid MPI_Op"}) + lines_with(launch.err, {"MPI_ERR_OP"}),
               0, "%s", launch.story());
}

}  // namespace mpitest
