#include "exec/ring_link.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "exec/survey_link.h"

namespace pmpiaccel::exec {

Task RingLink::establish(Lane& lane, const std::vector<Member>& members) {
  const std::size_t size = members.size();
  const std::vector<int> ring = SurveyLink::of(lane).ring(lane);
  if (ring.size() != size) {
    failure = plan::kNoRing;
    co_return;
  }
  co_await prepare(lane);
  if (failure != nullptr) co_return;

  position_ = std::ranges::find(ring, lane.rank()) - ring.begin();
  const std::vector<int> neighbours{ring[(position_ + 1) % size],
                                    ring[(position_ + size - 1) % size]};
  next_node_rank_ = lane.members()[neighbours[0]];
  previous_node_rank_ = lane.members()[neighbours[1]];
  co_await import(lane, members, neighbours);
  if (failure == nullptr && lane.rank() == 0)
    log(LogLevel::info, "ring order: {}", fmt::join(ring, " "));
}

void RingLink::allreduce(const Turn& turn, const kernels::Operands& operands) const {
  auto args = kernels::ring_args(group(turn, position_, workspace->scratch_bytes()), operands,
                                 peer(next_node_rank_), peer(previous_node_rank_));
  workspace->launch(gpu::Kernel::ring, args, threads);
}

}  // namespace pmpiaccel::exec
