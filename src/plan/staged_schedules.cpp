// Schedules whose data pass through host memory.
#include <algorithm>

#include "plan/algorithms.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::int64_t kLine = 64;

std::int64_t parts(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

// Returns where the new area starts.
Place reserve_staging(Schedule& schedule, std::int64_t bytes) {
  const Place area{Role::staging, schedule.staging_bytes};
  schedule.staging_bytes += parts(bytes, kLine) * kLine;
  return area;
}

Role send_role(const Call& call) { return call.in_place ? Role::recv : Role::send; }

// Elements in one of the application's buffers, and the host memory that stands in for them.
struct StandIn {
  const Layout& layout;
  std::int64_t count;
  Place original;
  Place host;
  bool packed;  // without the gaps; otherwise laid out like the original
};

// Touches only the bytes that the layout describes: the gaps may belong to another request.
void copy(Schedule& schedule, Queue queue, const StandIn& stand_in) {
  struct Dimension {
    std::int64_t length;
    std::int64_t original_pitch;
    std::int64_t host_pitch;
  };
  const auto add = [&](Place original, Place host, std::int64_t bytes, Dimension rows) {
    Copy step{queue, host, original, bytes, rows.length, rows.host_pitch, rows.original_pitch};
    if (queue == Queue::inbound) {
      std::swap(step.to, step.from);
      std::swap(step.to_pitch, step.from_pitch);
    }
    schedule.steps.emplace_back(step);
  };

  const Layout& layout = stand_in.layout;
  if (stand_in.count == 0) return;
  std::int64_t packed_offset = 0;
  for (const Run& run : layout.runs()) {
    const Place original = stand_in.original + run.offset;
    const Place host = stand_in.host + (stand_in.packed ? packed_offset : run.offset);
    if (layout.dense()) return add(original, host, stand_in.count * run.bytes, {1, 0, 0});

    Dimension outer{stand_in.count, layout.extent(),
                    stand_in.packed ? layout.size() : layout.extent()};
    Dimension inner{run.repeats, run.stride, stand_in.packed ? run.bytes : run.stride};
    if (outer.length > inner.length) std::swap(outer, inner);
    for (std::int64_t i = 0; i < outer.length; ++i) {
      add(original + i * outer.original_pitch, host + i * outer.host_pitch, run.bytes, inner);
    }
    packed_offset += run.bytes * run.repeats;
  }
}

void finish(Schedule& schedule, Queue queue) {
  schedule.steps.emplace_back(Mark{queue});
  schedule.steps.emplace_back(Await{queue});
}

// A user's operation expects the datatype's own layout, so the stand-in keeps the gaps.
StandIn mirror(Schedule& schedule, const Buffer& buffer, Role role) {
  const Layout& layout = *buffer.layout;
  const std::int64_t count = buffer.blocks[0].count;
  const std::int64_t reach = (count - 1) * layout.extent();
  // Rounded down, so that the elements stay aligned.
  const std::int64_t lower = (layout.lower() + std::min<std::int64_t>(reach, 0)) & -kLine;
  const std::int64_t upper = layout.upper() + std::max<std::int64_t>(reach, 0);
  return {layout, count, {role, 0}, reserve_staging(schedule, upper - lower) + -lower, false};
}

// The side of an MPI call that carries `buffer`, less the block `skipped`.
MpiAlltoallv::Side side_for(Schedule& schedule, const Buffer& buffer, Role role, int skipped) {
  if (buffer.memory != Memory::device) return {{role, 0}, buffer.blocks, false};
  std::vector<Block> blocks(buffer.blocks.size());
  std::int64_t total = 0;
  for (int peer = 0; peer < std::ssize(blocks); ++peer) {
    blocks[peer] = {total, peer == skipped ? 0 : buffer.bytes(peer)};
    total += blocks[peer].count;
  }
  return {reserve_staging(schedule, total), std::move(blocks), true};
}

void copy_blocks(Schedule& schedule, Queue queue, const Buffer& buffer, Role role,
                 const MpiAlltoallv::Side& side) {
  if (!side.packed) return;
  const Layout& layout = *buffer.layout;
  for (std::size_t peer = 0; peer < side.blocks.size();) {
    const std::size_t first = peer++;
    if (side.blocks[first].count == 0) continue;
    // Blocks that follow each other in the buffer share a copy.
    Block joined = buffer.blocks[first];
    for (; peer < side.blocks.size() && side.blocks[peer].count > 0 &&
           buffer.blocks[peer].displacement == joined.displacement + joined.count;
         ++peer) {
      joined.count += buffer.blocks[peer].count;
    }
    copy(schedule, queue,
         {layout,
          joined.count,
          {role, buffer.origin(first)},
          side.place + side.blocks[first].displacement,
          true});
  }
}

// Segment k is copied out while k-1 is reduced and earlier ones are copied back.
class Pipeline {
 public:
  static constexpr std::int64_t kSlots = kWindowBytes / kSegmentBytes;

  Pipeline(const Call& call, Schedule& schedule)
      : call_(call),
        schedule_(schedule),
        total_(call.recv.bytes(0)),
        segment_(
            std::min(total_, std::max<std::int64_t>(kSegmentBytes / element(), 1) * element())) {}

  std::int64_t element() const { return call_.recv.layout->size(); }
  std::int64_t segments() const { return parts(total_, segment_); }
  std::int64_t bytes(std::int64_t k) const { return std::min(segment_, total_ - k * segment_); }
  std::int64_t slot(std::int64_t k) const { return k % kSlots * segment_; }
  std::int64_t area_bytes() const { return std::min(kSlots * segment_, total_); }

  // Returns with segment k in `area`, and the next one on its way.
  void fetch(std::int64_t k, Place area) {
    if (k == 0) copy_out(0, area);
    if (k + 1 < segments()) copy_out(k + 1, area);
    schedule_.steps.emplace_back(Await{Queue::outbound});
  }

  void deliver(std::int64_t k, Place area) {
    const Place to{Role::recv, call_.recv.start(0) + k * segment_};
    schedule_.steps.emplace_back(Copy{Queue::inbound, to, area + slot(k), bytes(k)});
    schedule_.steps.emplace_back(Mark{Queue::inbound});
  }

  void drain() {
    for (std::int64_t k = 0; k < std::min(kSlots, segments()); ++k) {
      schedule_.steps.emplace_back(Await{Queue::inbound});
    }
  }

 private:
  void copy_out(std::int64_t k, Place area) {
    if (k >= kSlots) schedule_.steps.emplace_back(Await{Queue::inbound});
    const Place from{send_role(call_), call_.send.start(0) + k * segment_};
    schedule_.steps.emplace_back(Copy{Queue::outbound, area + slot(k), from, bytes(k)});
    schedule_.steps.emplace_back(Mark{Queue::outbound});
  }

  const Call& call_;
  Schedule& schedule_;
  std::int64_t total_;
  std::int64_t segment_;
};

}  // namespace

Schedule window_allreduce(const Call& call, const Tally& /*tally*/) {
  Schedule schedule;
  Pipeline pipeline(call, schedule);
  const Place window{Role::window, 0};
  for (std::int64_t k = 0; k < pipeline.segments(); ++k) {
    pipeline.fetch(k, window);
    // Past this, every rank has fetched segment k and reduced its share of k-1.
    schedule.steps.emplace_back(Barrier{});
    if (k > 0) pipeline.deliver(k - 1, window);
    const std::int64_t share = parts(pipeline.bytes(k), call.ranks * kLine) * kLine;
    const std::int64_t bytes = std::min(share, pipeline.bytes(k) - call.rank * share);
    if (bytes > 0) {
      schedule.steps.emplace_back(CombineWindows{pipeline.slot(k) + call.rank * share, bytes});
    }
  }
  schedule.steps.emplace_back(Barrier{});
  pipeline.deliver(pipeline.segments() - 1, window);
  pipeline.drain();
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule segmented_allreduce(const Call& call, const Tally& /*tally*/) {
  Schedule schedule{.steps = {EndTurn{}}};
  Pipeline pipeline(call, schedule);
  const Place area = reserve_staging(schedule, pipeline.area_bytes());
  for (std::int64_t k = 0; k < pipeline.segments(); ++k) {
    pipeline.fetch(k, area);
    const Place origin = area + (pipeline.slot(k) - call.recv.layout->lower());
    schedule.steps.emplace_back(
        MpiAllreduce{origin, origin, pipeline.bytes(k) / pipeline.element()});
    pipeline.deliver(k, area);
  }
  pipeline.drain();
  return schedule;
}

Schedule whole_allreduce(const Call& call, const Tally& /*tally*/) {
  Schedule schedule{.steps = {EndTurn{}}};
  MpiAllreduce reduce{{Role::recv, 0}, {send_role(call), 0}, call.recv.blocks[0].count};
  if (call.send.memory == Memory::device) {
    const StandIn input = mirror(schedule, call.send, send_role(call));
    copy(schedule, Queue::outbound, input);
    finish(schedule, Queue::outbound);
    reduce.from = input.host;
  }
  if (call.recv.memory != Memory::device) {
    schedule.steps.emplace_back(reduce);
    return schedule;
  }
  reduce.to = call.in_place ? reduce.from : mirror(schedule, call.recv, Role::recv).host;
  schedule.steps.emplace_back(reduce);
  copy(schedule, Queue::inbound,
       {*call.recv.layout, reduce.count, {Role::recv, 0}, reduce.to, false});
  return schedule;
}

Schedule whole_alltoallv(const Call& call, const Tally& tally) {
  Schedule schedule{.steps = {EndTurn{}}};
  // A rank's block for itself need not leave the GPU.
  const bool keeps_own =
      call.rank >= 0 && call.send.memory == Memory::device && call.recv.memory == Memory::device &&
      (call.in_place || (call.send.layout->dense() && call.recv.layout->dense() &&
                         call.send.bytes(call.rank) == call.recv.bytes(call.rank)));
  const int skipped = keeps_own ? call.rank : -1;

  MpiAlltoallv exchange;
  exchange.from = side_for(schedule, call.send, send_role(call), skipped);
  exchange.to = call.in_place ? exchange.from : side_for(schedule, call.recv, Role::recv, skipped);
  copy_blocks(schedule, Queue::outbound, call.send, send_role(call), exchange.from);
  if (!tally.matched && !call.in_place) {
    // The MPI may fill only the start of a block, and the rest must come back as it was.
    copy_blocks(schedule, Queue::outbound, call.recv, Role::recv, exchange.to);
  }
  finish(schedule, Queue::outbound);
  schedule.steps.emplace_back(exchange);
  copy_blocks(schedule, Queue::inbound, call.recv, Role::recv, exchange.to);
  if (keeps_own && !call.in_place && call.recv.bytes(call.rank) > 0) {
    schedule.steps.emplace_back(Copy{Queue::inbound,
                                     {Role::recv, call.recv.start(call.rank)},
                                     {Role::send, call.send.start(call.rank)},
                                     call.recv.bytes(call.rank)});
  }
  return schedule;
}

void discard_result(Schedule& schedule) {
  std::erase_if(schedule.steps, [](const Step& step) {
    const auto* copy = std::get_if<Copy>(&step);
    return copy != nullptr && copy->to.role == Role::recv;
  });
}

}  // namespace pmpiaccel::plan
