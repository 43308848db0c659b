#include "runtime/provisions.h"

namespace pmpiaccel::runtime {
namespace {

using plan::Facility;
using plan::set_of;

}  // namespace

exec::Lane* Provisions::lane_of(Facility facility) const {
  const bool for_nccl = facility == Facility::nccl || facility == Facility::leaders_nccl;
  return for_nccl ? &lanes.everyone() : lanes.node;
}

const exec::Link* Provisions::link_of(Facility facility) const {
  const exec::Lane* lane = lane_of(facility);
  return lane != nullptr ? lane->links[index_of(facility)].get() : nullptr;
}

void Provisions::declare(plan::Ballot& ballot) const {
  for (std::size_t kind = 0; kind < plan::kLinkKinds; ++kind) {
    const auto facility = static_cast<Facility>(kind);
    const exec::Link* link = link_of(facility);
    if (link == nullptr || link->context != operands.context) continue;
    ballot.tried |= set_of(facility);
    if (link->failure != nullptr) ballot.unusable |= set_of(facility);
  }
  if (operands.context && operands.context->kernels_loaded())
    ballot.tried |= set_of(Facility::kernels);
  // Ranks that have a mesh are on GPUs of their own, where no leader would read a claim.
  if (lanes.network != nullptr || (ballot.tried & set_of(Facility::mesh)) != 0) return;
  exec::claim(*lanes.node, call, operands);
  ballot.tried |= plan::kClaimed;
}

void Provisions::note_tally() const {
  const plan::Tally& tally = situation.tally;
  situation.rule_out_failed();
  for (std::size_t kind = 0; kind < plan::kLinkKinds; ++kind) {
    plan::Reason& reason = situation.unavailable[kind];
    if (reason == nullptr) continue;
    if (const plan::Reason own = link_of(static_cast<Facility>(kind))->failure) reason = own;
  }
  if ((tally.tried & ~tally.unusable & set_of(Facility::survey)) != 0 && call.spread == nullptr) {
    situation.fabric = exec::SurveyLink::of(*lanes.node).fabric;
  }
}

std::uint64_t Provisions::find_leaders() const {
  const auto& survey = exec::SurveyLink::of(*lanes.node);
  call.gpu_leaders = survey.gpu_leaders(*lanes.node);
  return survey.id;
}

bool Provisions::set_up_at_once(Facility facility) const {
  if (facility != Facility::shared_buffers || call.rank != situation.tally.leader ||
      (situation.tally.tried & plan::kClaimed) == 0 ||
      !resources.shared_gpu.knows_all(meeting_for(facility))) {
    return false;
  }
  situation.tally.tried |= set_of(facility);
  return true;
}

exec::Task Provisions::set_up(Facility facility, const exec::Turn& turn) const {
  plan::Reason& failure = situation.unavailable[index_of(facility)];
  situation.tally.tried |= set_of(facility);
  if (facility > Facility::kernels) {
    // It may not have yet, or an earlier meeting may have put the scratch in the buffers' place.
    exec::claim(*lanes.node, call, operands);
    co_await resources.shared_gpu.meet(meeting_for(facility), failure);
    co_return;
  }
  // The rest are slow, and so are not for the call that starts a nonblocking operation.
  if (!call.blocking) co_await exec::next_poll();
  if (facility != Facility::kernels) {
    co_await connect(facility, turn);
    co_return;
  }
  bool ok = true;
  co_await exec::load_kernels(*operands.context, ok);
  co_await lanes.everyone().agree(ok);
  if (!ok) failure = plan::kGpuUnprepared;
}

exec::Task Provisions::connect(Facility facility, const exec::Turn& turn) const {
  exec::Lane& lane = *lane_of(facility);
  const std::size_t kind = index_of(facility);
  bool stands_by = false;
  if (facility == Facility::leaders_nccl) {
    find_leaders();
    stands_by = call.gpu_leaders[call.local_rank()] != call.local_rank();
  }
  const std::uint64_t id = &lane == lanes.node ? turn.epoch() : lanes.network->serial();
  co_await resources.links_of(kind).connect(lane, id, operands.context, stands_by,
                                            lane.links[kind]);
  bool ok = lane.links[kind]->failure == nullptr;
  if (&lane != &lanes.everyone()) co_await lanes.everyone().agree(ok);
  situation.tally.unusable &= ~set_of(facility);
  if (!ok) {
    situation.tally.unusable |= set_of(facility);
    exec::Task logging =
        exec::log_once(lanes.everyone(), std::exchange(lane.links[kind]->complaint, {}));
    co_await std::move(logging);
  }
  note_tally();
}

exec::SharedGpu::Meeting Provisions::meeting_for(Facility facility) const {
  constexpr plan::Facilities kInScratch =
      set_of(Facility::shared_scratch, Facility::gpu_scratch, Facility::node_scratch);
  exec::SharedGpu::Meeting meeting{.lanes = lanes,
                                   .context = operands.context.get(),
                                   .largest = situation.tally.largest,
                                   .has_bytes = call.memory() != plan::Memory::none,
                                   .in_scratch = (set_of(facility) & kInScratch) != 0};
  const int self = call.local_rank();
  const plan::RankSet all = plan::first_ranks(call.local_ranks());
  if (facility <= Facility::shared_scratch) {
    meeting.sole_leader = situation.tally.leader;
    meeting.shows = self != meeting.sole_leader;
    meeting.mapped = meeting.shows ? 0 : all;
    return meeting;
  }
  find_leaders();
  const plan::RankSet led = call.ranks_led_by(self);
  const bool whole_node = facility >= Facility::node_buffers;
  meeting.mapped = whole_node && led != 0 ? all : led;
  meeting.shows = whole_node ? led != all : led == 0;
  return meeting;
}

}  // namespace pmpiaccel::runtime
