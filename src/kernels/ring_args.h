// What the host and the ring kernel agree on: the workspace, the shape of a launch, its arguments.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/reduction.h"

namespace pmpiaccel::kernels {

using Address = std::uint64_t;
// A value of the node's clock, which only grows. Flags hold stamps, so they are never reset.
using Stamp = std::uint64_t;

constexpr unsigned kPackBytes = 16;
constexpr unsigned kMaxThreads = 512;
constexpr unsigned kMaxBlocks = 32;
constexpr unsigned kSlotsPerBlock = 4;
constexpr std::uint64_t kSlotBytes = 128 << 10;
constexpr unsigned kMaxNodeRanks = 1024;

// On a line of its own, so that polling one doesn't disturb the next.
struct alignas(128) PaddedStamp {
  Stamp stamp;
};

// The device memory that a rank's ring neighbours write to. One serves all communicators.
struct Workspace {
  unsigned char slots[kMaxBlocks][kSlotsPerBlock][kSlotBytes];
  // How many slices the previous rank has put into `slots`.
  PaddedStamp filled[kMaxBlocks];
  // How many slices the next rank has room for. Indexed by that rank, because the next rank of a
  // later launch may grant room while this one still runs.
  Stamp room[kMaxNodeRanks][kMaxBlocks];
  unsigned finished_blocks;
};

// Host memory that the kernels of one context can reach.
struct Signals {
  PaddedStamp finished;  // set by a kernel to its `epoch`, once its result is complete
  PaddedStamp abort;     // set by the host; anything but 0 ends every wait
};

// The message is cut into slices. In each round, each block takes `ranks` chunks of
// `slices_per_chunk` slices round the ring.
struct RingShape {
  std::uint64_t rounds;
  unsigned blocks;
  unsigned slices_per_chunk;
  unsigned slice_bytes;
};

// Must be given the same values on every rank.
constexpr RingShape ring_shape(std::uint64_t bytes, unsigned ranks, unsigned max_blocks) {
  // One pack for each thread: below this, more blocks only add waits.
  constexpr std::uint64_t kSmallSlice = std::uint64_t{kMaxThreads} * kPackBytes;
  constexpr std::uint64_t kLine = 128;
  const auto parts = [](std::uint64_t whole, std::uint64_t part) {
    return (whole + part - 1) / part;
  };
  const std::uint64_t blocks =
      std::clamp<std::uint64_t>(parts(bytes, ranks * kSmallSlice), 1, max_blocks);
  // With two slices to a chunk, one travels while the other is reduced.
  const std::uint64_t per_chunk = bytes > blocks * ranks * 4 * kSmallSlice ? 2 : 1;
  const std::uint64_t per_round = blocks * ranks * per_chunk;
  const std::uint64_t rounds = std::max<std::uint64_t>(parts(bytes, per_round * kSlotBytes), 1);
  return {.rounds = rounds,
          .blocks = static_cast<unsigned>(blocks),
          .slices_per_chunk = static_cast<unsigned>(per_chunk),
          .slice_bytes = static_cast<unsigned>(parts(bytes, rounds * per_round * kLine) * kLine)};
}

// How many slices each block sends, and receives.
PMPIACCEL_ANYWHERE constexpr std::uint64_t slices_sent(const RingShape& shape, unsigned ranks) {
  return shape.rounds * shape.slices_per_chunk * 2 * (ranks - 1);
}

// How many stamps, from its epoch on, a launch may write whatever its number of blocks.
constexpr Stamp stamps_needed(std::uint64_t bytes, unsigned ranks) {
  return 4 * (bytes / kSlotBytes + ranks) + kSlotsPerBlock;
}

struct RingArgs {
  Address send;
  Address recv;
  std::uint64_t bytes;
  Address own;  // this and the next two are Workspaces
  Address next;
  Address previous;
  Address signals;
  Stamp epoch;  // above every stamp of earlier launches
  RingShape shape;
  unsigned ranks;
  unsigned position;
  unsigned own_node_rank;
  unsigned next_node_rank;
  Reduction reduction;
};

}  // namespace pmpiaccel::kernels
