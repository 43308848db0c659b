// The arguments that ranks work out separately must fit together, and fit the workspace.
#include "kernels/launches.h"

#include <vector>

#include "property.h"

namespace pmpiaccel::kernels {
namespace {

Group random_group(unsigned max_ranks) {
  return {.ranks = between(1U, max_ranks),
          .max_blocks = between(1U, kMaxBlocks),
          .threads = kMaxThreads,
          .scratch_bytes = between<std::uint64_t>(1, 512) << 21};
}

std::uint64_t random_bytes() {
  return between<std::uint64_t>(1, std::uint64_t{1} << between(1, 40));
}

void check_slots(const Connections& connections) {
  unsigned end = 0;
  for (const Lane& lane : std::span(connections.lane, connections.lanes)) {
    RC_ASSERT(lane.in.offset >= end && lane.in.offset % kLineBytes == 0U);
    end = lane.in.offset + kSlotsPerLane * lane.in.slot_bytes;
  }
  RC_ASSERT(end <= connections.block_scratch_bytes);
}

void check_sliced(const Group& group, const SlicedArgs& args, std::uint64_t slices_per_round) {
  const Slicing& slicing = args.slicing;
  RC_ASSERT(args.launch.blocks >= 1U && args.launch.blocks <= group.max_blocks);
  RC_ASSERT(slicing.slice_bytes % kPackBytes == 0U);
  if (args.connections.lanes > 0)
    RC_ASSERT(slicing.slice_bytes <= args.connections.lane[0].in.slot_bytes);
  const std::uint64_t slices =
      slicing.rounds * args.launch.blocks * group.ranks * slicing.slices_per_chunk;
  RC_ASSERT(slices * slicing.slice_bytes >= args.operands.bytes);
  RC_ASSERT(slices * slicing.slice_bytes < args.operands.bytes + slices * kLineBytes);
  RC_ASSERT(slicing.rounds * slices_per_round + kSlotsPerLane <
            stamps_needed(args.operands.bytes, group.ranks));
  check_slots(args.connections);
}

}  // namespace

Test(launches, ring_covers_the_message) {
  check_property([] {
    const Group group = random_group(64);
    const SlicedArgs args = ring_args(group, {.bytes = random_bytes()}, {}, {});
    // A rank fills a chunk's slots before it reads any, and then needs one more to pass a slice on.
    RC_ASSERT(args.slicing.slices_per_chunk < kSlotsPerLane);
    check_sliced(group, args, std::uint64_t{2} * args.slicing.slices_per_chunk * (group.ranks - 1));
  });
}

Test(launches, twoshot_covers_the_message) {
  check_property([] {
    const Group group = random_group(kMaxMeshRanks);
    check_sliced(group,
                 twoshot_args(group, {.bytes = random_bytes()}, std::vector<Peer>(group.ranks)), 2);
  });
}

Test(launches, oneshot_fits_a_mailbox_and_ends_in_the_other_half) {
  check_property([] {
    const Group group = random_group(kMaxMeshRanks);
    const OneshotArgs args = oneshot_args(group, {.bytes = random_bytes()}, 0);
    RC_ASSERT(args.rounds % 2 == 1U && args.rounds < kRoundsBetweenCleanings);
    RC_ASSERT(std::uint64_t{args.rounds} * args.packs_per_round * kPackBytes >=
              args.operands.bytes);
    RC_ASSERT(args.packs_per_round <= mailbox_packs(group.ranks));
    RC_ASSERT(std::uint64_t{mailbox_packs(group.ranks)} * group.ranks * 2 * kPackBytes <=
              kMailboxBytes / 2);
  });
}

Test(launches, both_ends_of_a_direct_lane_agree) {
  check_property([] {
    Group group = random_group(kMaxMeshRanks);
    const unsigned ranks = group.ranks;
    Exchange exchange{.largest = 1, .in_place = coin()};
    std::vector sends(ranks, std::vector<Message>(ranks));
    auto receives = sends;
    for (unsigned from = 0; from < ranks; ++from) {
      for (unsigned to = 0; to < ranks; ++to) {
        const std::uint64_t bytes =
            exchange.in_place && to < from ? sends[to][from].bytes : random_bytes() * between(0, 1);
        sends[from][to].bytes = receives[to][from].bytes = bytes;
        exchange.largest = std::max(exchange.largest, bytes);
      }
    }
    std::vector<Shares> shares;
    for (group.rank = 0; divides_by_bytes(group, exchange.largest) && group.rank < ranks;
         ++group.rank) {
      shares.push_back(shares_by_bytes(group, receives[group.rank]));
    }
    std::vector<DirectArgs> all;
    for (group.rank = 0; group.rank < ranks; ++group.rank) {
      exchange.sends = sends[group.rank];
      exchange.receives = receives[group.rank];
      all.push_back(direct_args(group, exchange, std::vector<Peer>(ranks), shares));
      check_slots(all.back().connections);
    }

    for (group.rank = 0; group.rank < ranks; ++group.rank) {
      const DirectArgs& sender = all[group.rank];
      for (unsigned lane = 0; lane + 1 < ranks; ++lane) {
        const DirectArgs& receiver = all[receiver_of(group, lane)];
        const Flow& out = sender.connections.lane[lane].out;
        const Flow& in = receiver.connections.lane[lane].in;
        const unsigned slice = sender.sends[lane].slice_bytes;
        RC_ASSERT(sender.launch.blocks == receiver.launch.blocks);
        RC_ASSERT(out.offset == in.offset && out.slot_bytes == in.slot_bytes);
        RC_ASSERT(sender.sends[lane].bytes == receiver.receives[lane].bytes);
        RC_ASSERT(slice == receiver.receives[lane].slice_bytes && slice <= in.slot_bytes);
        if (exchange.in_place) RC_ASSERT(slice == sender.receives[ranks - 2 - lane].slice_bytes);
      }
    }
  });
}

}  // namespace pmpiaccel::kernels
