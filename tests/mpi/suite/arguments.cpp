// Whatever a call may be given: memory, operations, datatypes, communicators, and mistakes.
#include "suite/job.h"

namespace mpitest {

JOB_TEST(memory, device_kinds, ({ring, nccl}),
         .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .ranks = 3)
JOB_TEST(memory, device_kinds_when_staged, ({staged}),
         .scenarios = {"each_device_kind", "managed_memory_from_both_sides"}, .forced = staged)
JOB_TEST(memory, host_kinds, ({}), .scenarios = {"each_host_kind"})
JOB_TEST(memory, mixed_ranks, ({ring, staged}),
         .scenarios = {"some_ranks_on_host", "one_buffer_on_host",
                       "mixed_and_device_calls_by_turns"},
         .ranks = 4)
JOB_TEST(memory, host_rank_first, ({staged}), .scenarios = {"host_rank_first"}, .ranks = 3)
JOB_TEST(memory, device_rank_first, ({staged}), .scenarios = {"device_rank_first"}, .ranks = 3)
JOB_TEST(memory, host_rank_runs_ahead, ({nccl, staged}), .scenarios = {"host_rank_runs_ahead"},
         .ranks = 3)
JOB_TEST(memory, two_gpus_by_turns, ({ring, nccl}), .scenarios = {"two_gpus_by_turns"},
         .needs = Needs::separate_gpus)
JOB_TEST(memory, buffers_on_different_gpus, ({ring, nccl, staged}),
         .scenarios = {"buffers_on_different_gpus"}, .needs = Needs::separate_gpus)
JOB_TEST(memory, two_gpus_when_staged, ({staged}),
         .scenarios = {"two_gpus_by_turns", "buffers_on_different_gpus"}, .forced = staged,
         .needs = Needs::separate_gpus)
ON_EACH_ROUTE(memory, addresses_are_reused, .scenarios = {"addresses_are_reused"})
JOB_TEST(memory, one_address_as_device_then_host, ({ring}),
         .scenarios = {"one_address_as_device_then_host"}, .needs = Needs::simulator)

JOB_TEST(shared_gpus, four_ranks_on_one, ({staged}), .scenarios = {"each_call"}, .ranks = 4,
         .gpus = 1)
JOB_TEST(shared_gpus, twelve_ranks_on_one, ({staged}), .scenarios = {"each_call"}, .ranks = 12,
         .gpus = 1)
JOB_TEST(shared_gpus, three_ranks_on_two, ({staged}), .scenarios = {"each_call"}, .ranks = 3,
         .gpus = 2, .needs = Needs::separate_gpus)
JOB_TEST(shared_gpus, ring_is_forced, ({ring, staged}), .scenarios = {"each_call"}, .ranks = 3,
         .gpus = 1, .forced = ring)
JOB_TEST(shared_gpus, nccl_is_forced_and_refuses, ({staged}), .scenarios = {"each_call"}, .gpus = 1,
         .forced = nccl, .needs = Needs::simulator, .unavailable = {nccl}, .may_log = true)
JOB_TEST(shared_gpus, nccl_is_forced_with_host_ids, ({nccl}), .scenarios = {"each_call"}, .gpus = 1,
         .forced = nccl, .script = "export NCCL_HOSTID=rank-$PMI_RANK")

JOB_TEST(semantics, signs_and_nan, ({ring}), .scenarios = {"signs_and_widths", "nan_and_rounding"},
         .ranks = 4)
JOB_TEST(semantics, signs_and_nan_on_nccl, ({ring, nccl}),
         .scenarios = {"signs_and_widths", "nan_and_rounding"}, .ranks = 4, .forced = nccl)
JOB_TEST(semantics, signs_and_nan_on_staged, ({staged}),
         .scenarios = {"signs_and_widths", "nan_and_rounding"}, .ranks = 4, .forced = staged)
JOB_TEST(semantics, bits_logic_and_complex, ({ring}), .scenarios = {"bits_logic_and_complex"})
JOB_TEST(semantics, bits_logic_and_complex_on_staged, ({staged}),
         .scenarios = {"bits_logic_and_complex"}, .forced = staged)
JOB_TEST(semantics, operations_without_a_kernel, ({staged}),
         .scenarios = {"locations", "long_doubles", "user_operation_in_rank_order"}, .ranks = 3)

JOB_TEST(datatypes, exchanges, ({nccl, staged}), .scenarios = {"exchanges_of_each_constructor"},
         .ranks = 3)
JOB_TEST(datatypes, exchanges_when_staged, ({staged}),
         .scenarios = {"exchanges_of_each_constructor", "from_the_bottom"}, .forced = staged)
JOB_TEST(datatypes, reductions, ({staged}),
         .scenarios = {"reductions_of_each_constructor", "gaps_of_another_request"}, .ranks = 3)
JOB_TEST(datatypes, reductions_on_one_rank, ({staged}),
         .scenarios = {"reductions_of_each_constructor"}, .ranks = 1)
JOB_TEST(datatypes, from_the_bottom, ({nccl, staged}), .scenarios = {"from_the_bottom"}, .ranks = 3)

JOB_TEST(communicators, copies, ({ring, nccl}), .scenarios = {"copies"}, .ranks = 3)
JOB_TEST(communicators, parts_and_topologies, ({ring, nccl}),
         .scenarios = {"parts_and_new_orders", "topologies"}, .ranks = 4)
JOB_TEST(communicators, parts_when_staged, ({staged}), .scenarios = {"parts_and_new_orders"},
         .ranks = 4, .forced = staged)
JOB_TEST(communicators, between_groups, ({ring, nccl, staged}), .scenarios = {"intercommunicators"},
         .ranks = 3)
JOB_TEST(communicators, two_nodes, ({ring, nccl, staged}), .scenarios = {"across_nodes"},
         .ranks = 4, .nodes = 2)
JOB_TEST(communicators, uneven_nodes_by_turns, ({ring, nccl, staged}),
         .scenarios = {"across_nodes"}, .ranks = 5, .nodes = 3,
         .variables = {"MPIR_CVAR_CLIQUES_BY_BLOCK=0"})
JOB_TEST(communicators, session_after_init, ({ring, nccl}), .scenarios = {"session_after_init"})
ON_EACH_ROUTE(communicators, come_and_go,
              .scenarios = {"splits_by_turns", "freed_with_a_call_pending"}, .ranks = 4)
ON_EACH_ROUTE(communicators, many_copies, .scenarios = {"many_copies"})

// Without MPI_Init there is no report, so the log has to show the route.
Test(communicators, session_alone) {
  const Launch launch(
      {.scenarios = {"session_alone"}, .variables = {"PMPIACCEL_LOG=info"}, .may_log = true});
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {"warn", "MPI_Init"}), 2, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {" took "}), 6, "%s", launch.story());
  for (const char* call : kCallNames) {
    cr_expect_eq(lines_with(launch.err, {call, " took staged"}), 2, "%s", launch.story());
  }
}

Test(communicators, as_many_as_without_the_library) {
  const Launch bare({.scenarios = {"count_possible_copies"}, .preload = false});
  const Launch loaded({.scenarios = {"count_possible_copies=device"}});
  cr_assert_eq(bare.status, 0, "%s", bare.story());
  cr_assert_eq(loaded.status, 0, "%s", loaded.story());
  loaded.expect_routes({ring});
  cr_expect_geq(std::stoi(loaded.out), std::stoi(bare.out) - 2);
}

JOB_TEST(invalid, reductions, ({ring, nccl}), .scenarios = {"invalid_reductions"})
JOB_TEST(invalid, exchanges, ({nccl}), .scenarios = {"invalid_exchanges"})
JOB_TEST(invalid, on_one_rank, ({ring}), .scenarios = {"mistake_on_one_rank"})

Test(invalid, is_fatal_by_default) {
  const Launch launch({.scenarios = {"fatal_mistake"}, .ranks = 1});
  launch.expect_failure();
  cr_expect_gt(lines_with(launch.err, {"Invalid MPI_Op"}), 0, "%s", launch.story());
}

}  // namespace mpitest
