// The schedules. docs/algorithms.md has the steps and bytes of each.
#pragma once

#include "plan/ballot.h"
#include "plan/call.h"
#include "plan/schedule.h"

namespace pmpiaccel::plan {

// Pipelines through host memory cut a message into segments of this size.
constexpr std::int64_t kPipelineBytes = 1 << 20;

// One kernel or `ncclAllReduce` on each rank, as the route says; where ranks keep only parts of the
// result, one for each piece.
Schedule device_reduction(Route route, const Call& call);
// Across nodes, the blocks for other nodes are staged meanwhile.
Schedule direct_exchange(const Call& call, const Tally& tally);
DeviceExchange exchange_of(Route route, const Call& call, const Tally& tally);
Schedule by_nccl(const Call& call, const Tally& tally);

// One kernel on the leader, for any collective.
Schedule on_shared_buffers(const Call& call, const Tally& tally);

// For any collective, in segments: the leader's kernel works on all ranks' scratch, or the CPUs
// on their windows. Any rank can follow the second, from any thread, as it needs no GPU and no MPI.
// For an exchange the first also serves several GPUs, each with its leader, and several nodes.
Schedule through_scratch(const Call& call, const Tally& tally);
Schedule through_windows(const Call& call, const Tally& tally);

// Within each GPU, then by NCCL among the GPUs' leaders or else within the node and over the MPI,
// and back.
Schedule hierarchical_reduction(const Call& call, bool by_nccl, bool in_scratch);
// Each GPU's leader moves the blocks within the node, while those for other nodes are staged.
Schedule hierarchical_exchange(const Call& call, const Tally& tally);

// Over the MPI's point-to-point messages. Any rank can follow the third, for any collective, as
// it needs no kernel.
Schedule netring_allreduce(const Call& call, const Tally& tally);
Schedule bcube_allreduce(const Call& call, const Tally& tally);
Schedule through_messages(const Call& call, const Tally& tally);
// The part of an exchange that goes to other nodes, or all of it.
void add_pairwise_exchange(Schedule& schedule, const Call& call, bool within_node);

// One MPI call for each segment.
Schedule segmented_allreduce(const Call& call, const Tally& tally);
// Every rank gathers all inputs and reduces them in rank order.
Schedule gathered_reduction(const Call& call, const Tally& tally);
// The very MPI call that a rank with host buffers makes. `call` has the blocks that the MPI reads
// and writes, however many those are.
Schedule whole_call(const Call& call);

// Drops the copies into the receive buffer, for a call that must run for its peers' sake but fail.
void discard_result(Schedule& schedule);

}  // namespace pmpiaccel::plan
