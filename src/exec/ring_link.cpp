#include "exec/ring_link.h"

#include <fmt/format.h>

#include <numeric>

#include "exec/threads.h"
#include "plan/ring_order.h"
#include "topology/pci_tree.h"

namespace pmpiaccel::exec {
namespace {

struct Offer {
  CUipcMemHandle workspace;
  unsigned max_blocks;
};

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

Task RingLink::establish(Lane& lane, const std::vector<Member>& members, bool has_room) {
  const std::size_t size = members.size();
  Offer own{};
  std::vector<plan::Cost> own_costs(size);
  // Loading kernels and hwloc takes long enough to starve the MPI, so another thread does it.
  std::future<void> prepared = offload([&] {
    if (!has_room || lane.node().rank() >= static_cast<int>(kernels::kMaxNodeRanks)) {
      throw Error("too many rings, or too many ranks on the node");
    }
    workspace = &context->workspace();
    workspace->load_kernels();
    own.max_blocks = workspace->max_blocks();
    if (size > 1) own.workspace = workspace->export_handle();
    // Up to three GPUs make only one ring.
    for (std::size_t i = 0; i < size; ++i)
      own_costs[i] = cost_to(*context, members[i].device, size > 3);
  });
  co_await until([&] { return is_ready(prepared); });
  bool ok = succeeds(LogLevel::warn, Route::ring, [&] { prepared.get(); });
  co_await lane.agree(ok);
  if (!ok) {
    failure = "a rank couldn't prepare its GPU for the ring";
    co_return;
  }

  std::vector<Offer> offers;
  std::vector<plan::Cost> costs;
  co_await lane.all_gather(own, offers);
  co_await lane.all_gather(std::span<const plan::Cost>(own_costs), costs);
  const std::vector<int> ring = ring_of(members, costs);
  if (ring.empty()) {
    failure = "the GPUs lack the peer access for a ring";
    co_return;
  }

  const std::size_t position = std::ranges::find(ring, lane.rank()) - ring.begin();
  const int next = ring[(position + 1) % size];
  const int previous = ring[(position + size - 1) % size];
  ok = size == 1 || succeeds(LogLevel::warn, Route::ring, [&] {
         next_ = workspace->import(members[next].endpoint, offers[next].workspace);
         previous_ = workspace->import(members[previous].endpoint, offers[previous].workspace);
       });
  co_await lane.agree(ok);
  if (!ok) {
    next_ = previous_ = nullptr;
    failure = "CUDA IPC failed on a rank";
    co_return;
  }

  max_blocks_ = std::ranges::min(offers, {}, &Offer::max_blocks).max_blocks;
  args_ = {.next = next_ ? next_->get() : workspace->address(),
           .previous = previous_ ? previous_->get() : workspace->address(),
           .ranks = static_cast<unsigned>(size),
           .position = static_cast<unsigned>(position),
           .own_node_rank = static_cast<unsigned>(lane.node().rank()),
           .next_node_rank = static_cast<unsigned>(members[next].endpoint.node_rank)};
  if (lane.rank() == 0) log(LogLevel::info, "ring order: {}", fmt::join(ring, " "));
}

void RingLink::launch(std::uintptr_t to, std::uintptr_t from, std::uint64_t bytes,
                      kernels::Reduction reduction, kernels::Stamp epoch) const {
  kernels::RingArgs args = args_;
  args.send = from;
  args.recv = to;
  args.bytes = bytes;
  args.epoch = epoch;
  args.shape = kernels::ring_shape(bytes, args.ranks, max_blocks_);
  args.reduction = reduction;
  workspace->launch_ring(args);
}

}  // namespace pmpiaccel::exec
