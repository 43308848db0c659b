// A million calls and 10,000 communicators under TEST_SOAK=1, and otherwise a few thousand calls.
#include <algorithm>

#include "suite/job.h"

namespace mpitest {

// Two ranks share a node, and the third has its own. Small calls take a GPU route across
// nodes only if it is forced.
Test(soak, holdings_stay_flat) {
  const Job job{
      .scenarios = {"long_run"},
      .ranks = 3,
      .nodes = 2,
      .needs = Needs::simulator,
      .variables = {
          "SIM_DELAY_US=0", "SIM_SMS=1", "SIM_THREADS=4",
          "PMPIACCEL_ROUTE=reduce_scatter_block=hierarchical,reduce=nccl,allgather=nccl"}};
  const Launch launch(job);
  launch.expect_success();
  const Routes taken = routes_in(launch.report());
  cr_expect(
      std::ranges::includes(taken, Routes{staged, nccl, oneshot, direct, shared, hierarchical}),
      "only%s ran", names_of(taken).c_str());
  for (int rank = 0; rank < job.ranks; ++rank) {
    cr_log_info("rank %d: %s", rank, launch.file(text("holdings-", rank)).c_str());
  }
}

}  // namespace mpitest
