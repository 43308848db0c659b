#include "exec/mesh_link.h"

#include <numeric>

#include "exec/survey_link.h"

namespace pmpiaccel::exec {

MeshLink::~MeshLink() {
  if (own_mailbox_) workspace->give_back_mailbox(*own_mailbox_);
}

Task MeshLink::establish(Lane& lane, const std::vector<Member>& members) {
  if (SurveyLink::of(lane).fabric == plan::Fabric::partial) {
    failure = plan::kNoMesh;
    co_return;
  }
  co_await prepare(lane);
  if (failure != nullptr) co_return;

  std::vector<int> everyone(members.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  co_await import(lane, members, everyone);
  if (failure != nullptr) co_return;

  const unsigned own = own_mailbox_.value_or(0);
  std::vector<unsigned> indices;
  co_await lane.all_gather(own, indices);
  mailboxes_.resize(endpoints.back().node_rank + 1);
  for (const int rank : everyone) {
    const int node_rank = lane.members()[rank];
    mailboxes_[node_rank] = peer(node_rank).workspace + kernels::mailbox_offset(indices[rank]);
  }
}

std::array<kernels::Peer, kernels::kMaxMeshRanks> MeshLink::peers_of(const Lane& lane) const {
  std::array<kernels::Peer, kernels::kMaxMeshRanks> peers{};
  std::ranges::transform(lane.members(), peers.begin(),
                         [this](int member) { return peer(member); });
  return peers;
}

void MeshLink::oneshot(const Turn& turn, const kernels::Operands& operands) {
  const Lane& lane = turn.lane();
  auto args = kernels::oneshot_args(group(turn, lane.rank(), 0), operands, next_round_);
  std::ranges::transform(lane.members(), args.mailboxes,
                         [this](int member) { return mailboxes_[member]; });
  workspace->launch(gpu::Kernel::oneshot, args, threads);
  next_round_ += args.rounds;

  // No peer writes the last round's half again before this rank's next kernel has started.
  const std::size_t half = (next_round_ - 1) % 2;
  if (next_round_ - cleaned_at_[half] < kernels::kRoundsBetweenCleanings) return;
  constexpr std::size_t kHalfBytes = kernels::kMailboxBytes / 2;
  workspace->zero(mailboxes_[lane.node().rank()] - workspace->address() + half * kHalfBytes,
                  kHalfBytes);
  cleaned_at_[half] = next_round_;
}

void MeshLink::twoshot(const Turn& turn, const kernels::Operands& operands) const {
  auto args = kernels::twoshot_args(group(turn, turn.lane().rank(), workspace->scratch_bytes()),
                                    operands, peers_of(turn.lane()));
  workspace->launch(gpu::Kernel::twoshot, args, threads);
}

void MeshLink::direct(const kernels::Group& ranks, const Lane& lane,
                      const kernels::Exchange& exchange,
                      std::span<const kernels::Shares> shares) const {
  auto args = kernels::direct_args(ranks, exchange, peers_of(lane), shares);
  workspace->launch(gpu::Kernel::direct, args, threads);
}

}  // namespace pmpiaccel::exec
