// Each route over 1 to 8 ranks, and messages too large for an int.
#include "suite/job.h"

namespace mpitest {
namespace {

void sweep(Route route, int ranks) {
  const bool soak = soaking();
  Words scenarios{"small_counts", "threshold_counts", "alignments", "exchanges",
                  "calls_without_data"};
  // Auto adds only a choice to what the forced routes show.
  if (soak || (route != automatic && (ranks <= 3 || ranks == 5))) {
    scenarios.insert(scenarios.end(), {"large_counts", "exchanges_beyond_scratch"});
  }
  if (soak || ranks == 2 + static_cast<int>(route) % 2) {
    scenarios.insert(scenarios.end(), {"every_type_and_operation", "every_short_count",
                                       "large_messages_beyond_nccl"});
  }
  if (ranks > 1) scenarios.emplace_back("exchange_with_a_null_rank");
  // The ring has no Alltoallv and NCCL no 16-bit integers, so each hands some calls to the other.
  check({.scenarios = scenarios,
         .ranks = ranks,
         .forced = route,
         .needs = route == automatic ? Needs::separate_gpus : Needs::any_gpu},
        route == staged ? Routes{staged} : Routes{ring, nccl});
}

}  // namespace

#define SWEEP(ranks)                                    \
  Test(sweep, ring_##ranks) { sweep(ring, ranks); }     \
  Test(sweep, nccl_##ranks) { sweep(nccl, ranks); }     \
  Test(sweep, staged_##ranks) { sweep(staged, ranks); } \
  Test(sweep, auto_##ranks) { sweep(automatic, ranks); }

SWEEP(1)
SWEEP(2)
SWEEP(3)
SWEEP(4)
SWEEP(5)
SWEEP(6)
SWEEP(7)
SWEEP(8)

ON_EACH_ROUTE(huge, reduction, .scenarios = {"huge_reduction"})
JOB_TEST(huge, bytes_on_ring, ({ring}), .scenarios = {"huge_bytes"}, .forced = ring)
JOB_TEST(huge, exchange_on_nccl, ({nccl}), .scenarios = {"huge_exchange", "far_displacement"})
JOB_TEST(huge, exchange_on_staged, ({staged}), .scenarios = {"huge_exchange", "far_displacement"},
         .forced = staged)

// Staged in one piece, beyond the budget of pinned memory.
Test(huge, reduction_across_nodes) {
  if (!soaking()) cr_skip_test("needs TEST_SOAK=1");
  check({.scenarios = {"huge_reduction_across_nodes"}, .nodes = 2}, {staged});
}

}  // namespace mpitest
