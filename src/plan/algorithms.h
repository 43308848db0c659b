// The schedules. docs/algorithms.md has the steps and bytes of each.
#pragma once

#include "plan/ballot.h"
#include "plan/call.h"
#include "plan/schedule.h"

namespace pmpiaccel::plan {

// Pipelines through host memory cut a message into segments of this size.
constexpr std::int64_t kSegmentBytes = 1 << 20;

// One kernel or NCCL call on each rank, as the route says.
Schedule device_allreduce(Route route, const Call& call);
Schedule direct_alltoallv(const Call& call, const Tally& tally);
Schedule nccl_alltoallv(const Call& call, const Tally& tally);
// One kernel on the leader, for either collective.
Schedule on_shared_buffers(const Call& call, const Tally& tally);

// For either collective, in segments: the leader's kernel works on all ranks' scratch, or the CPUs
// on their windows. Any rank can follow the second, from any thread, as it needs no GPU and no MPI.
Schedule through_scratch(const Call& call, const Tally& tally);
Schedule through_windows(const Call& call, const Tally& tally);

// One MPI call for each segment.
Schedule segmented_allreduce(const Call& call, const Tally& tally);
// Every rank gathers all inputs and reduces them in rank order.
Schedule gathered_allreduce(const Call& call, const Tally& tally);
// The very MPI call that a rank with host buffers makes.
Schedule whole_allreduce(const Call& call, const Tally& tally);
Schedule whole_alltoallv(const Call& call, const Tally& tally);

// Drops the copies into the receive buffer, for a call that must run for its peers' sake but fail.
void discard_result(Schedule& schedule);

}  // namespace pmpiaccel::plan
