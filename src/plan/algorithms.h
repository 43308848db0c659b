// The schedules. docs/architecture.md has the steps and bytes of each.
#pragma once

#include "plan/ballot.h"
#include "plan/call.h"
#include "plan/schedule.h"

namespace pmpiaccel::plan {

// Pipelines cut a message into segments of this size.
constexpr std::int64_t kSegmentBytes = 1 << 20;

Schedule ring_allreduce(const Call& call, const Tally& tally);
Schedule nccl_allreduce(const Call& call, const Tally& tally);
Schedule nccl_alltoallv(const Call& call, const Tally& tally);

// Through the node's shared windows, with no MPI call. Any rank can follow it, from any thread.
Schedule window_allreduce(const Call& call, const Tally& tally);
// One MPI call for each segment.
Schedule segmented_allreduce(const Call& call, const Tally& tally);
// The very MPI call that a rank with host buffers makes.
Schedule whole_allreduce(const Call& call, const Tally& tally);
Schedule whole_alltoallv(const Call& call, const Tally& tally);

// Drops the copies into the receive buffer, for a call that must run for its peers' sake but fail.
void discard_result(Schedule& schedule);

}  // namespace pmpiaccel::plan
