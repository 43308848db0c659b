#include "exec/ring_link.h"

#include <fmt/format.h>

#include <numeric>

#include "plan/ring_order.h"
#include "topology/pci_tree.h"

namespace pmpiaccel::exec {
namespace {

plan::Cost cost_to(const gpu::Context& own, const gpu::DeviceName& peer, bool order_matters) {
  if (peer.uuid_hash == own.name().uuid_hash) return link_cost(plan::PeerLink::same_gpu, 0, {});
  const gpu::PeerFacts facts = gpu::peer_facts(own.device(), peer);
  if (!facts.reachable) return link_cost(plan::PeerLink::none, 0, {});
  if (facts.nvlink) return link_cost(plan::PeerLink::nvlink, facts.performance_rank, {});
  if (!order_matters) return link_cost(plan::PeerLink::pcie, 0, {});
  static const auto* const tree = new topology::PciTree;  // never freed: a thread may outlive exit
  return link_cost(plan::PeerLink::pcie, 0, tree->path(own.name().bus_id, peer.bus_id));
}

// Ranks by node rank, so that the ring doesn't depend on which communicator came first.
std::vector<int> canonical_ranks(const std::vector<Member>& members) {
  std::vector<int> ranks(members.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](int rank) { return members[rank].endpoint; });
  return ranks;
}

// The communicator's ranks in ring order; `costs` has a row for each rank.
std::vector<int> ring_of(const std::vector<Member>& members, const std::vector<plan::Cost>& costs) {
  const std::vector<int> ranks = canonical_ranks(members);
  plan::Costs matrix;
  for (const int from : ranks) {
    auto& row = matrix.emplace_back();
    for (const int to : ranks) row.push_back(costs[from * ranks.size() + to]);
  }
  std::vector<int> ring = plan::order_ring(matrix);
  for (int& place : ring) place = ranks[place];
  return ring;
}

}  // namespace

Task RingLink::establish(Lane& lane, const std::vector<Member>& members) {
  const std::size_t size = members.size();
  std::vector<plan::Cost> own_costs(size);
  std::function<void()> measure = [&] {
    // Up to three GPUs make only one ring.
    for (std::size_t i = 0; i < size; ++i)
      own_costs[i] = cost_to(*context, members[i].device, size > 3);
  };
  co_await prepare(lane, std::move(measure));
  if (failure != nullptr) co_return;

  std::vector<plan::Cost> costs;
  co_await lane.all_gather(std::span<const plan::Cost>(own_costs), costs);
  const std::vector<int> ring = ring_of(members, costs);
  if (ring.empty()) {
    failure = "the GPUs lack the peer access for a ring";
    co_return;
  }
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
