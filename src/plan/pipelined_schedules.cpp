// Schedules that pass a message in segments through a fixed area: one is copied out while the one
// before is worked on and earlier ones are copied back.
#include <algorithm>
#include <functional>

#include "plan/algorithms.h"
#include "plan/copies.h"
#include "plan/hops.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::int64_t kSlots = kWindowBytes / kPipelineBytes;

struct Area {
  Place start;
  std::int64_t slot_bytes;

  Place slot(std::int64_t segment) const { return start + segment % kSlots * slot_bytes; }
};

struct Segments {
  std::int64_t count;
  // Adds the steps that copy a segment out, or back in, as the queue says.
  std::function<void(std::int64_t, Queue)> copy;
  std::function<void(std::int64_t)> work;
};

// If the work is on peers' areas, barriers separate it from their copies.
void add_pipeline(Schedule& schedule, const Segments& segments, bool among_peers) {
  const auto copy = [&](std::int64_t k, Queue queue) {
    if (queue == Queue::outbound && k >= kSlots) schedule.steps.emplace_back(Await{Queue::inbound});
    segments.copy(k, queue);
    schedule.steps.emplace_back(Mark{queue});
  };
  copy(0, Queue::outbound);
  for (std::int64_t k = 0; k <= segments.count; ++k) {
    if (k + 1 < segments.count) copy(k + 1, Queue::outbound);
    if (k < segments.count) schedule.steps.emplace_back(Await{Queue::outbound});
    // Past this, every rank has copied out segment k and done its part of the work on k-1.
    if (among_peers) schedule.steps.emplace_back(Barrier{});
    if (k > 0) copy(k - 1, Queue::inbound);
    if (k < segments.count) segments.work(k);
  }
  for (std::int64_t k = 0; k < std::min(kSlots, segments.count); ++k) {
    schedule.steps.emplace_back(Await{Queue::inbound});
  }
}

// `reduce` gets the origin of a segment's elements in the area, and their number.
template <class Reduce>
void add_reduction(Schedule& schedule, const Call& call, Area area, bool among_peers,
                   Reduce reduce) {
  const Layout& layout = *call.send.layout;
  const std::int64_t total = call.send.blocks[0].count;
  const std::int64_t per_segment = area.slot_bytes / layout.extent();
  const auto count = [&](std::int64_t k) { return std::min(per_segment, total - k * per_segment); };
  const auto origin = [&](std::int64_t k) { return area.slot(k) + -layout.lower(); };
  const auto copy_segment = [&](std::int64_t k, Queue queue) {
    if (queue == Queue::inbound)
      return copy_kept(schedule, queue, call, {k * per_segment, count(k)}, origin(k));
    const Place original{send_role(call), k * per_segment * layout.extent()};
    copy(schedule, queue, {layout, count(k), original, origin(k), false});
  };
  add_pipeline(schedule,
               {parts(total, per_segment), copy_segment,
                [&](std::int64_t k) { reduce(origin(k), count(k)); }},
               among_peers);
}

// A slot holds a piece of the block for each rank on the node. `transpose` gets the slot, the pitch
// of its pieces, and how much of each block went in earlier segments.
template <class Transpose>
void add_exchange(Schedule& schedule, const Call& call, const Tally& tally, Area area,
                  Transpose transpose) {
  const PlainBlocks sides = add_plain_blocks(schedule, call);

  const std::int64_t pitch = area.slot_bytes / call.local_ranks() / kLine * kLine;
  const auto copy_segment = [&](std::int64_t k, Queue queue) {
    const auto& side = queue == Queue::inbound ? sides.to : sides.from;
    for (int peer = 0; peer < call.local_ranks(); ++peer) {
      const Block& block = side.blocks[call.rank_of_local(peer)];
      Copy step{queue, area.slot(k) + peer * pitch, side.place + block.displacement + k * pitch,
                std::min(pitch, block.count - k * pitch)};
      if (queue == Queue::inbound) std::swap(step.to, step.from);
      if (step.bytes > 0) schedule.steps.emplace_back(step);
    }
  };
  add_pipeline(schedule,
               {parts(tally.largest, pitch), copy_segment,
                [&](std::int64_t k) { transpose(area.slot(k).offset, pitch, k * pitch); }},
               true);
  unpack_received(schedule, call, sides);
}

}  // namespace

Schedule through_windows(const Call& call, const Tally& tally) {
  Schedule schedule;
  const Area window{{Role::window, 0}, kPipelineBytes};
  const auto reduce = [&](Place origin, std::int64_t count) {
    const Stretch own =
        part_of({origin.offset, count * call.send.layout->extent()}, call.rank, call.ranks);
    if (own.bytes > 0) schedule.steps.emplace_back(CombineWindows{own.offset, own.bytes});
  };
  // The two ends of a pair swap half each.
  const auto transpose = [&](std::int64_t slot, std::int64_t pitch, std::int64_t done) {
    for (int peer = 0; peer < call.ranks; ++peer) {
      const std::int64_t left = std::max(call.send.bytes(peer), call.recv.bytes(peer)) - done;
      if (peer == call.rank || left <= 0) continue;
      const auto [start, bytes] =
          part_of({slot, std::min(pitch, left)}, call.rank < peer ? 0 : 1, 2);
      if (bytes == 0) continue;
      schedule.steps.emplace_back(
          SwapWindows{peer, start + peer * pitch, start + call.rank * pitch, bytes});
    }
  };
  if (reduces(call.collective)) {
    add_reduction(schedule, call, window, true, reduce);
  } else {
    add_exchange(schedule, call, tally, window, transpose);
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule through_scratch(const Call& call, const Tally& tally) {
  Schedule schedule;
  const Area scratch{{Role::scratch, 0}, call.scratch_bytes / kSlots};
  const RankSet all = first_ranks(call.local_ranks());
  const bool leads_all = call.gpu_leaders.empty() && call.rank == tally.leader;
  const RankSet led = leads_all ? all : call.ranks_led_by(call.local_rank());
  const auto reduce = [&](Place origin, std::int64_t count) {
    if (led == 0) return;
    schedule.steps.emplace_back(
        SharedReduce{all, origin, all, origin, count * call.send.layout->extent()});
    finish(schedule, Queue::device);
  };
  const auto transpose = [&](std::int64_t slot, std::int64_t pitch, std::int64_t done) {
    if (led == 0) return;
    schedule.steps.emplace_back(
        SharedTranspose{led, slot, pitch, std::min(pitch, tally.largest - done)});
    finish(schedule, Queue::device);
  };
  if (reduces(call.collective)) {
    add_reduction(schedule, call, scratch, true, reduce);
  } else {
    add_exchange(schedule, call, tally, scratch, transpose);
    if (call.spread != nullptr) add_pairwise_exchange(schedule, call, false);
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule segmented_allreduce(const Call& call, const Tally& /*tally*/) {
  Schedule schedule{.steps = {EndTurn{}}};
  const std::int64_t slot = round_up(std::max(kPipelineBytes, call.send.layout->extent()), kLine);
  const Place start = reserve_staging(schedule, kSlots * slot);
  add_reduction(schedule, call, {start, slot}, false, [&](Place origin, std::int64_t count) {
    schedule.steps.emplace_back(MpiAllreduce{origin, count});
  });
  return schedule;
}

}  // namespace pmpiaccel::plan
