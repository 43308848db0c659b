// Works out the arguments of the kernels that wait for peers. Each rank does so by itself, and the
// results fit together.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/arguments.h"

namespace pmpiaccel::kernels {

struct Peer {
  Address workspace;
  unsigned node_rank;
};

// One rank's view of a group. All but `rank` and the addresses are the same on every rank.
struct Group {
  unsigned ranks;
  unsigned rank;
  unsigned node_rank;
  unsigned max_blocks;
  unsigned threads;
  std::uint64_t scratch_bytes;
  Stamp epoch;
  bool all_idle;
};

constexpr std::uint64_t parts(std::uint64_t whole, std::uint64_t part) {
  return (whole + part - 1) / part;
}

// How many stamps, from its epoch on, a launch may write if no message is longer than `bytes`.
constexpr Stamp stamps_needed(std::uint64_t bytes, unsigned ranks) {
  return 2 * (bytes / kLineBytes) + std::uint64_t{4} * ranks + std::uint64_t{2} * kSlotsPerLane;
}

constexpr unsigned blocks_for(std::uint64_t bytes, std::uint64_t per_block, unsigned max_blocks) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(parts(bytes, per_block), 1, max_blocks));
}

// The slots of each lane, in bytes for one slot.
using Shares = std::array<unsigned, kMaxLanes>;

constexpr unsigned even_share(const Group& group, unsigned lanes) {
  const std::uint64_t all = group.scratch_bytes / kMaxBlocks / kSlotsPerLane;
  return static_cast<unsigned>(all / std::max(lanes, 1U) / kLineBytes * kLineBytes);
}

// In a mesh, a rank's lanes go to the ranks after it, and come from those before it.
constexpr unsigned receiver_of(const Group& group, unsigned lane) {
  return (group.rank + 1 + lane) % group.ranks;
}
constexpr unsigned sender_of(const Group& group, unsigned lane) {
  return (group.rank + group.ranks - 1 - lane) % group.ranks;
}

constexpr Connections connections(const Group& group, unsigned lanes) {
  return {.epoch = group.epoch,
          .block_scratch_bytes = static_cast<unsigned>(group.scratch_bytes / kMaxBlocks),
          .node_rank = group.node_rank,
          .lanes = lanes,
          .all_idle = group.all_idle};
}

// `shares` has one entry for each rank, or none for even shares.
constexpr Connections mesh_connections(const Group& group, std::span<const Peer> peers,
                                       std::span<const Shares> shares) {
  Connections all = connections(group, group.ranks - 1);
  const unsigned even = even_share(group, all.lanes);
  const auto flow = [&](unsigned receiver, unsigned lane, Address peer) {
    if (shares.empty()) return Flow{peer, lane * kSlotsPerLane * even, even};
    Flow uneven{peer, 0, shares[receiver][lane]};
    for (unsigned i = 0; i < lane; ++i) uneven.offset += kSlotsPerLane * shares[receiver][i];
    return uneven;
  };
  for (unsigned lane = 0; lane < all.lanes; ++lane) {
    const unsigned receiver = receiver_of(group, lane);
    all.lane[lane] = {flow(receiver, lane, peers[receiver].workspace),
                      flow(group.rank, lane, peers[sender_of(group, lane)].workspace),
                      peers[receiver].node_rank};
  }
  return all;
}

constexpr SlicedArgs sliced_args(const Group& group, const Operands& operands, unsigned blocks,
                                 unsigned slices_per_chunk, unsigned slot_bytes) {
  const std::uint64_t per_round = std::uint64_t{blocks} * group.ranks * slices_per_chunk;
  const std::uint64_t rounds = parts(operands.bytes, per_round * slot_bytes);
  const std::uint64_t lines = parts(operands.bytes, rounds * per_round * kLineBytes);
  return {.launch = {.blocks = blocks},
          .operands = operands,
          .slicing = {rounds, slices_per_chunk, static_cast<unsigned>(lines * kLineBytes)},
          .ranks = group.ranks,
          .position = group.rank};
}

// `group.rank` is the place in the ring.
constexpr SlicedArgs ring_args(const Group& group, const Operands& operands, const Peer& next,
                               const Peer& previous) {
  // One pack for each thread: below this, more blocks only add waits.
  const std::uint64_t small_round = std::uint64_t{group.ranks} * kMaxThreads * kPackBytes;
  const unsigned blocks = blocks_for(operands.bytes, small_round, group.max_blocks);
  // With two slices to a chunk, one travels while the other is reduced.
  const unsigned per_chunk = operands.bytes > 4 * small_round * blocks ? 2 : 1;
  const unsigned slot = even_share(group, 1);
  SlicedArgs args = sliced_args(group, operands, blocks, per_chunk, slot);
  args.connections = connections(group, 1);
  args.connections.lane[0] = {
      {next.workspace, 0, slot}, {previous.workspace, 0, slot}, next.node_rank};
  // A direct link between two GPUs carries as much in each direction.
  args.connections.two_way = true;
  args.connections.lane[1] = {
      {previous.workspace, 0, slot}, {next.workspace, 0, slot}, previous.node_rank};
  return args;
}

constexpr SlicedArgs twoshot_args(const Group& group, const Operands& operands,
                                  std::span<const Peer> peers) {
  constexpr std::uint64_t kSmallSlice = 2 << 10;
  const unsigned blocks = blocks_for(operands.bytes, group.ranks * kSmallSlice, group.max_blocks);
  SlicedArgs args = sliced_args(group, operands, blocks, 1, even_share(group, group.ranks - 1));
  args.connections = mesh_connections(group, peers, {});
  return args;
}

// A pack takes four words in a mailbox, each with four bytes of data and four of flag.
PMPIACCEL_ANYWHERE constexpr unsigned mailbox_packs(unsigned ranks) {
  return kMailboxBytes / 2 / ranks / (std::uint64_t{2} * kPackBytes) / 16 * 16;
}

// Flags repeat after 2^31 rounds, so each half of a mailbox is zeroed at least this often.
constexpr std::uint64_t kRoundsBetweenCleanings = 1 << 29;

// Leaves the mailboxes to the caller.
constexpr OneshotArgs oneshot_args(const Group& group, const Operands& operands,
                                   std::uint64_t first_round) {
  const std::uint64_t packs = parts(operands.bytes, kPackBytes);
  // Odd, so that launches end in the two halves by turns: only that half can be cleaned.
  const std::uint64_t rounds = parts(packs, mailbox_packs(group.ranks)) | 1;
  const auto per_round = static_cast<unsigned>(parts(packs, rounds));
  return {.launch = {.blocks = blocks_for(per_round, group.threads, group.max_blocks)},
          .operands = operands,
          .first_round = first_round,
          .rounds = static_cast<unsigned>(rounds),
          .packs_per_round = per_round,
          .ranks = group.ranks,
          .rank = group.rank};
}

// One rank's part of an exchange. The messages are by rank, with no slice size yet.
struct Exchange {
  std::span<const Message> sends;
  std::span<const Message> receives;
  std::uint64_t largest;  // message between any two ranks
  bool in_place;
};

constexpr unsigned direct_blocks(const Group& group, std::uint64_t largest) {
  return blocks_for(largest, 2 << 10, group.max_blocks);
}

// Whether a message would need several slices in each block, so that slots are worth dividing.
constexpr bool divides_by_bytes(const Group& group, std::uint64_t largest) {
  return largest > std::uint64_t{group.max_blocks} * even_share(group, group.ranks - 1);
}

// A receiver's slots, divided in proportion to what each lane carries.
constexpr Shares shares_by_bytes(const Group& group, std::span<const Message> receives) {
  const unsigned lanes = group.ranks - 1;
  std::uint64_t total = 1;
  for (unsigned lane = 0; lane < lanes; ++lane) total += receives[sender_of(group, lane)].bytes;
  const std::uint64_t spare_lines = even_share(group, 1) / kLineBytes - lanes;
  Shares shares{};
  for (unsigned lane = 0; lane < lanes; ++lane) {
    const std::uint64_t lines = 1 + receives[sender_of(group, lane)].bytes * spare_lines / total;
    shares[lane] = static_cast<unsigned>(lines * kLineBytes);
  }
  return shares;
}

constexpr DirectArgs direct_args(const Group& group, const Exchange& exchange,
                                 std::span<const Peer> peers, std::span<const Shares> shares) {
  const unsigned blocks = direct_blocks(group, exchange.largest);
  const auto sliced = [&](Message message, std::uint64_t slot_bytes) {
    const std::uint64_t lines = parts(message.bytes, std::uint64_t{blocks} * kLineBytes);
    message.slice_bytes = static_cast<unsigned>(
        std::clamp<std::uint64_t>(lines * kLineBytes, kLineBytes, slot_bytes));
    return message;
  };
  DirectArgs args{.launch = {.blocks = blocks},
                  .own_from = sliced(exchange.sends[group.rank], 64 << 10),
                  .own_to = exchange.receives[group.rank].address,
                  .crews = 1,
                  .connections = mesh_connections(group, peers, shares)};
  if (exchange.in_place) args.own_from.bytes = 0;
  const unsigned lanes = args.connections.lanes;
  for (unsigned lane = 0; lane < lanes; ++lane) {
    const Lane& own = args.connections.lane[lane];
    // The lane that joins the same two ranks the other way.
    const Lane& back = args.connections.lane[lanes - 1 - lane];
    // In place, a slice may only overwrite one that the same block has sent.
    const auto slot = [&](const Flow& flow, const Flow& opposite) {
      return exchange.in_place ? std::min(flow.slot_bytes, opposite.slot_bytes) : flow.slot_bytes;
    };
    args.sends[lane] = sliced(exchange.sends[receiver_of(group, lane)], slot(own.out, back.in));
    args.receives[lane] = sliced(exchange.receives[sender_of(group, lane)], slot(own.in, back.out));
  }
  // Small slices leave threads idle, so their lanes go side by side; large ones share all threads.
  if (exchange.largest <= std::uint64_t{blocks} * kMaxThreads * kPackBytes) {
    args.crews = std::max(lanes, 1U);
  }
  return args;
}

}  // namespace pmpiaccel::kernels
