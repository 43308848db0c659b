// The memory through which kernels talk to each other and to the host.
#pragma once

#include <cstdint>

#include "kernels/reduction.h"

namespace pmpiaccel::kernels {

using Address = std::uint64_t;
// A value of a clock that only grows. Flags hold stamps, so they are never reset.
using Stamp = std::uint64_t;

constexpr unsigned kPackBytes = 16;
constexpr unsigned kLineBytes = 128;
constexpr unsigned kWarp = 32;
// A block has whole warps or less than one, and at least two threads for each lane.
constexpr unsigned kMaxThreads = 512;
// Of a kernel that waits for peers.
constexpr unsigned kMaxBlocks = 32;
constexpr unsigned kMaxNodeRanks = 1024;
// Of a group in which every rank writes to every other.
constexpr unsigned kMaxMeshRanks = 16;
constexpr unsigned kMaxLanes = kMaxMeshRanks - 1;
constexpr unsigned kSlotsPerLane = 4;

// On a line of its own, so that polling one doesn't disturb the next.
struct alignas(kLineBytes) PaddedStamp {
  Stamp stamp;
};

// A workspace is one allocation of device memory: Flags, then the mailboxes, then the scratch.
struct Flags {
  // How many slices the sender has put into a lane's slots.
  PaddedStamp filled[kMaxBlocks][kMaxLanes];
  // How many slices a receiver has room for. Indexed by that rank, because the receiver of a later
  // launch may grant room while this one still runs.
  Stamp room[kMaxNodeRanks][kMaxBlocks];
  unsigned finished_blocks;
};

// Each belongs to one group of ranks, so they need no permission to write there. Its two halves
// take rounds by turns.
constexpr std::uint64_t kMailboxBytes = 1 << 20;
constexpr unsigned kMailboxes = 15;
constexpr std::uint64_t mailbox_offset(unsigned index) { return (1 + index) * kMailboxBytes; }
static_assert(sizeof(Flags) <= mailbox_offset(0));

// Divided evenly among kMaxBlocks blocks. One scratch serves all groups.
constexpr std::uint64_t kScratchOffset = mailbox_offset(kMailboxes);

// Host memory that the kernels of one context can reach.
struct Signals {
  PaddedStamp finished;  // set by a kernel to its serial number, once its result is complete
  PaddedStamp abort;     // set by the host; anything but 0 ends every wait
};

}  // namespace pmpiaccel::kernels
