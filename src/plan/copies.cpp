#include "plan/copies.h"

#include <utility>

namespace pmpiaccel::plan {

namespace {

PlainBlocks::Side plain_side(Schedule& schedule, const Buffer& buffer, Role role,
                             bool even_if_dense = false) {
  PlainBlocks::Side side{{role, 0}, buffer.blocks, even_if_dense || !buffer.layout->dense()};
  std::int64_t end = 0;
  std::optional<std::size_t> last;
  for (std::size_t peer = 0; peer < side.blocks.size(); ++peer) {
    side.blocks[peer] = {buffer.start(peer), buffer.bytes(peer)};
    if (!side.packed || buffer.bytes(peer) == 0) continue;
    // A block that goes to several peers is packed once.
    if (last && buffer.blocks[*last] == buffer.blocks[peer]) end -= buffer.bytes(peer);
    side.blocks[peer].displacement = end;
    end += buffer.bytes(peer);
    last = peer;
  }
  if (side.packed) side.place = reserve_staging(schedule, end);
  return side;
}

void copy_packed(Schedule& schedule, Queue queue, const Buffer& buffer, Role role,
                 const PlainBlocks::Side& side) {
  std::int64_t done = 0;
  for (std::size_t peer = 0; side.packed && peer < side.blocks.size(); ++peer) {
    const auto [start, bytes] = side.blocks[peer];
    if (bytes == 0 || start < done) continue;
    copy(schedule, queue,
         {*buffer.layout,
          buffer.blocks[peer].count,
          {role, buffer.origin(peer)},
          side.place + start,
          true});
    done = start + bytes;
  }
}

}  // namespace

Place reserve_staging(Schedule& schedule, std::int64_t bytes) {
  const Place area{Role::staging, schedule.staging_bytes};
  schedule.staging_bytes += round_up(bytes, kLine);
  return area;
}

void copy(Schedule& schedule, Queue queue, const StandIn& stand_in) {
  struct Dimension {
    std::int64_t length;
    std::int64_t original_pitch;
    std::int64_t substitute_pitch;
  };
  const auto add = [&](Place original, Place substitute, std::int64_t bytes, Dimension rows) {
    Copy step{queue,
              substitute,
              original,
              bytes,
              rows.length,
              rows.substitute_pitch,
              rows.original_pitch};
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
    const Place substitute = stand_in.substitute + (stand_in.packed ? packed_offset : run.offset);
    if (layout.dense()) return add(original, substitute, stand_in.count * run.bytes, {1, 0, 0});

    Dimension outer{stand_in.count, layout.extent(),
                    stand_in.packed ? layout.size() : layout.extent()};
    Dimension inner{run.repeats, run.stride, stand_in.packed ? run.bytes : run.stride};
    if (outer.length > inner.length) std::swap(outer, inner);
    for (std::int64_t i = 0; i < outer.length; ++i) {
      add(original + i * outer.original_pitch, substitute + i * outer.substitute_pitch, run.bytes,
          inner);
    }
    packed_offset += run.bytes * run.repeats;
  }
}

void finish(Schedule& schedule, Queue queue) {
  schedule.steps.emplace_back(Mark{queue});
  schedule.steps.emplace_back(Await{queue});
}

void copy_kept(Schedule& schedule, Queue queue, const Call& call, Block held, Place origin) {
  const Layout& layout = *call.send.layout;
  const Block kept = call.kept();
  const std::int64_t first = std::max(held.displacement, kept.displacement);
  const std::int64_t end = std::min(held.displacement + held.count, kept.displacement + kept.count);
  if (end <= first) return;
  Place from = origin + (first - held.displacement) * layout.extent();
  Place to{Role::recv, (first - kept.displacement) * layout.extent()};
  if (queue == Queue::inbound) std::swap(from, to);
  copy(schedule, queue, {layout, end - first, from, to, false});
}

PlainBlocks add_plain_blocks(Schedule& schedule, const Call& call) {
  PlainBlocks sides{.from = plain_side(schedule, call.send, send_role(call))};
  sides.to = call.in_place ? sides.from : plain_side(schedule, call.recv, Role::recv);
  copy_packed(schedule, Queue::outbound, call.send, send_role(call), sides.from);
  finish(schedule, Queue::outbound);
  return sides;
}

void unpack_received(Schedule& schedule, const Call& call, const PlainBlocks& sides) {
  copy_packed(schedule, Queue::inbound, call.recv, Role::recv, sides.to);
}

HostCopies add_host_copies(Schedule& schedule, const Call& call) {
  const auto add = [&](const Buffer& buffer, Role role, std::int64_t reduced) {
    PlainBlocks::Side side{};
    if (reduces(call.collective)) {
      side.place = reserve_staging(schedule, reduced * call.send.layout->extent());
      copy(schedule, Queue::outbound, {*call.send.layout, reduced, {role, 0}, side.place, false});
    } else {
      side = plain_side(schedule, buffer, role, true);
      copy_packed(schedule, Queue::outbound, buffer, role, side);
    }
    finish(schedule, Queue::outbound);
    return side;
  };
  HostCopies copies{add(call.send, send_role(call), call.send.blocks[0].count)};
  copies.steps_for_input = schedule.steps.size();
  copies.result = add(call.recv, Role::recv, call.kept().count);
  return copies;
}

}  // namespace pmpiaccel::plan
