// Requests, progress, threads and streams.
#include <mpi.h>

#include "suite/job.h"

namespace mpitest {

JOB_TEST(requests, complete_in_every_way, ({oneshot, nccl, staged}),
         .scenarios = {"each_way_to_complete"}, .ranks = 3)
JOB_TEST(requests, complete_in_every_way_when_staged, ({staged}),
         .scenarios = {"each_way_to_complete"}, .forced = staged)
ON_EACH_ROUTE(requests, open_then_complete,
              .scenarios = {"tests_of_an_open_request", "result_before_the_wait",
                            "free_and_cancel_are_refused"})
JOB_TEST(requests, many_pending, ({oneshot, nccl}), .scenarios = {"many_pending"}, .ranks = 3)
JOB_TEST(requests, many_pending_when_staged, ({staged}), .scenarios = {"many_pending"},
         .forced = staged)
JOB_TEST(requests, host_and_device_by_turns_far_ahead, ({oneshot, staged}),
         .scenarios = {"alternating_far_ahead"}, .ranks = 3)
JOB_TEST(requests, host_calls_far_ahead_are_never_refused, ({ring, staged}),
         .scenarios = {"alternating_far_ahead"}, .forced = ring,
         .variables = {"PMPIACCEL_STRICT=1"})
JOB_TEST(requests, opposite_kinds_far_ahead, ({staged}), .scenarios = {"opposite_kinds_far_ahead"},
         .ranks = 3)

ON_EACH_ROUTE(progress, device_waits_before_the_peer_starts,
              .scenarios = {"device_waits_before_the_peer_starts"},
              .variables = {"CUDA_MODULE_LOADING=LAZY", "SIM_ALLOCATION_WAITS=1"})
ON_EACH_ROUTE(progress, launches_block,
              .scenarios = {"device_waits_before_the_peer_starts", "opposite_orders"},
              .variables = {"CUDA_LAUNCH_BLOCKING=1"})
ON_EACH_ROUTE(progress, peer_sits_in_another_call, .scenarios = {"peer_sits_in_another_call"},
              .ranks = 3)
ON_EACH_ROUTE(progress, call_drives_the_mpi, .scenarios = {"call_drives_a_large_message"})
ON_EACH_EXCHANGE_ROUTE(progress, exchange_drives_the_mpi,
                       .scenarios = {"exchange_drives_a_message"})
ON_EACH_ROUTE(progress, communicators_in_any_order,
              .scenarios = {"opposite_orders", "cycle_of_pairs",
                            "first_call_on_a_copy_while_one_is_pending"},
              .ranks = 3)
JOB_TEST(progress, nccl_returns_in_progress, ({nccl}),
         .scenarios = {"first_call_on_a_copy_while_one_is_pending", "opposite_orders", "each_call",
                       "exchanges"},
         .forced = nccl, .variables = {"NCCL_COMM_BLOCKING=0"})
JOB_TEST(progress, first_call_among_some_ranks, ({MESH, nccl}),
         .scenarios = {"first_call_among_some_ranks"}, .ranks = 4)
JOB_TEST(progress, back_to_back, ({oneshot, twoshot, nccl}), .scenarios = {"back_to_back"},
         .ranks = 4)
ON_EACH_ROUTE(progress, back_to_back, .scenarios = {"back_to_back"}, .ranks = 4,
              .variables = {"SIM_DELAY_US=0"})

ON_EACH_ROUTE(overlap, reductions,
              .scenarios = {"finishes_with_no_mpi_call", "idle_library_sleeps"}, .ranks = 3)
JOB_TEST(overlap, beside_a_staged_call, ({oneshot, staged}),
         .scenarios = {"pending_beside_a_staged_call"})
ON_EACH_EXCHANGE_ROUTE(overlap, exchanges,
                       .scenarios = {"exchange_beside_a_receive", "exchanges_in_opposite_orders"},
                       .ranks = 3)
JOB_TEST(overlap, exchange_with_gaps_and_host_ranks, ({staged}),
         .scenarios = {"nonblocking_exchanges_of_mixed_ranks"}, .ranks = 3)

ON_EACH_ROUTE(persistent, reductions,
              .scenarios = {"restarted_reductions", "persistent_requests_in_every_way",
                            "misused_persistent_requests"},
              .ranks = 3)
ON_EACH_EXCHANGE_ROUTE(persistent, exchanges, .scenarios = {"restarted_exchanges"}, .ranks = 3)
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
JOB_TEST(persistent, statuses_of_several, ({oneshot}),
         .scenarios = {"statuses_of_several_requests"})
#endif
JOB_TEST(persistent, repeated_with_a_change, ({oneshot, direct}),
         .scenarios = {"nearly_repeated_calls"}, .ranks = 3)
JOB_TEST(persistent, repeated_calls, ({twoshot, direct}), .scenarios = {"repeated_calls"},
         .ranks = 3, .needs = Needs::separate_gpus, .variables = {"PMPIACCEL_SCRATCH=2M"})
JOB_TEST(persistent, repeated_calls_on_one_gpu, ({shared}), .scenarios = {"repeated_calls"},
         .ranks = 3, .gpus = 1, .variables = {"PMPIACCEL_SCRATCH=2M"})
JOB_TEST(persistent, through_the_mpi, ({staged}), .scenarios = {"restarted_across_nodes"},
         .ranks = 3, .nodes = 2, .variables = {kNoThreadMultiple})
Test(persistent, through_the_mpi_in_rank_order) {
  for (const int ranks : {3, 4}) {
    check({.scenarios = {"restarted_across_nodes=in_rank_order"},
           .ranks = ranks,
           .nodes = 2,
           .variables = {"PMPIACCEL_REPRODUCIBLE=1"}},
          {nccl, staged});
  }
}
JOB_TEST(persistent, mixed_ranks, ({staged}), .scenarios = {"restarted_with_a_host_rank"},
         .ranks = 3)

ON_EACH_ROUTE(threads, share_the_work,
              .scenarios = {"a_thread_for_each_step", "a_communicator_for_each_thread"})

ON_EACH_ROUTE(streams, default_order,
              .scenarios = {"start_returns_while_the_default_stream_is_busy",
                            "after_the_default_stream", "after_memset_and_memcpy",
                            "beside_another_stream", "result_is_visible_to_every_stream"})
ON_EACH_EXCHANGE_ROUTE(streams, exchange, .scenarios = {"exchange_after_the_default_stream"})
ON_EACH_ROUTE(streams, order_device,
              .scenarios = {"after_every_stream", "after_the_default_stream"},
              .variables = {"PMPIACCEL_ORDER=device"})
JOB_TEST(streams, order_device_with_an_old_driver, ({oneshot}),
         .scenarios = {"after_every_stream", "context_was_synchronized"}, .needs = Needs::simulator,
         .variables = {"PMPIACCEL_ORDER=device", "SIM_DRIVER_VERSION=12000"})
ON_EACH_ROUTE(streams, order_none, .scenarios = {"beside_the_default_stream"},
              .variables = {"PMPIACCEL_ORDER=none"})

}  // namespace mpitest
