// Each route over 1 to 12 ranks, and messages too large for an int.
#include "suite/job.h"

namespace mpitest {
namespace {

// The longer scenarios take turns among the sizes of job, unless soaking.
Words reductions(Route route, int ranks) {
  Words scenarios{"small_counts", "threshold_counts", "alignments"};
  if (route == automatic) scenarios.emplace_back("largest_threshold");
  // Auto adds only a choice to what the forced routes show.
  if (soaking() || (route != automatic && (ranks == 2 || ranks == 5))) {
    scenarios.emplace_back("large_counts");
  }
  if (soaking() || ranks == 3) {
    scenarios.insert(scenarios.end(), {"every_type_and_operation", "every_short_count",
                                       "large_messages_beyond_nccl"});
  }
  return scenarios;
}

Words exchanges(Route route, int ranks) {
  Words scenarios{"exchanges", "calls_without_data"};
  if (soaking() || (route != automatic && (ranks == 2 || ranks == 5))) {
    scenarios.emplace_back("exchanges_beyond_scratch");
  }
  if (ranks > 1) scenarios.emplace_back("exchange_with_a_null_rank");
  return scenarios;
}

Routes routes_of(Route route, int ranks) {
  if (route == automatic) {
    if (ranks == 1) return {shared};
    return soaking() || ranks == 3 ? Routes{MESH, nccl, ring} : Routes{MESH, nccl};
  }
  if (route != nccl) return {route};
  // NCCL has no 16-bit integers.
  if (ranks == 1) return {nccl, shared};
  if (soaking() || ranks == 3) return {nccl, oneshot, twoshot, ring};
  return ranks == 2 || ranks == 5 ? Routes{nccl, oneshot, ring} : Routes{nccl, oneshot};
}

void sweep(Route route, int ranks, const Words& variables = {}) {
  Words scenarios = route == direct ? Words() : reductions(route, ranks);
  if (route != ring && route != oneshot && route != twoshot) {
    std::ranges::copy(exchanges(route, ranks), std::back_inserter(scenarios));
  }
  check({.scenarios = scenarios,
         .ranks = ranks,
         .gpus = route == shared ? 1 : 0,
         .forced = route,
         .needs = route == automatic ? Needs::separate_gpus : Needs::any_gpu,
         .variables = variables},
        routes_of(route, ranks));
}

void expect_limits(int ranks, const Words& variables, Limits limits) {
  const Launch launch({.scenarios = {"thresholds_of_slower_links"},
                       .ranks = ranks,
                       .needs = Needs::simulator,
                       .variables = variables});
  launch.expect_success();
  launch.expect_routes({oneshot, twoshot, ring, nccl}, {.limits = limits});
}

}  // namespace

#define SWEEP_ON(route, ranks) \
  Test(sweep, route##_##ranks) { sweep(route, ranks); }
#define SWEEP(ranks)       \
  SWEEP_ON(ring, ranks)    \
  SWEEP_ON(oneshot, ranks) \
  SWEEP_ON(twoshot, ranks) \
  SWEEP_ON(direct, ranks)  \
  SWEEP_ON(shared, ranks)  \
  SWEEP_ON(nccl, ranks)    \
  SWEEP_ON(staged, ranks)  \
  SWEEP_ON(automatic, ranks)

SWEEP(1)
SWEEP(2)
SWEEP(3)
SWEEP(4)
SWEEP(5)
SWEEP(6)
SWEEP(7)
SWEEP(8)
SWEEP(12)

Test(sweep, thresholds_on_pcie) {
  expect_limits(2,
                {"SIM_PEERS=p", "SIM_BUS_IDS=0000:03:00.0,0000:04:00.0",
                 "HWLOC_XMLFILE=" SOURCE_DIR "/tests/unit/two_sockets.xml"},
                {128 * kKiB, kMiB, 4 * kMiB});
}
Test(sweep, thresholds_with_nvlink_for_some) {
  expect_limits(3, {"SIM_PEERS=-np,n-p,pp-"}, {64 * kKiB, 256 * kKiB, 4 * kMiB});
}

Test(sweep, shared_without_mappings) {
  sweep(shared, 5, {"PMPIACCEL_MAP_BUDGET=0", "PMPIACCEL_SCRATCH=2M"});
}
Test(sweep, shared_in_several_launches) {
  check_forced({.scenarios = {"exchanges"}, .ranks = 13}, shared);
}
Test(sweep, least_scratch) {
  for (const Route route : {ring, twoshot, direct}) sweep(route, 4, {"PMPIACCEL_SCRATCH=2M"});
}

JOB_TEST(sweep, odd_addresses_avoid_nccl, ({oneshot, ring}),
         .scenarios = {"elements_at_odd_addresses"}, .forced = nccl)
ON_ROUTE(twoshot, sweep, odd_addresses, .scenarios = {"elements_at_odd_addresses"})
ON_ROUTE(shared, sweep, odd_addresses, .scenarios = {"elements_at_odd_addresses"})
ON_ROUTE(staged, sweep, odd_addresses, .scenarios = {"elements_at_odd_addresses"})

ON_EACH_ROUTE(huge, reduction, .scenarios = {"huge_reduction"}, .counts_beyond_int = true)
ON_EACH_EXCHANGE_ROUTE(huge, exchange, .scenarios = {"huge_exchange", "far_displacement"},
                       .counts_beyond_int = true)

Test(huge, bytes) {
  if (!soaking()) cr_skip_test("needs TEST_SOAK=1");
  check_forced({.scenarios = {"huge_bytes"}}, ring);
}

// Staged in one piece, beyond the budget of pinned memory.
Test(huge, reduction_across_nodes) {
  if (!soaking()) cr_skip_test("needs TEST_SOAK=1");
  check({.scenarios = {"huge_reduction_across_nodes"}, .nodes = 2, .forced = staged}, {staged});
}

}  // namespace mpitest
