// The kernels' arguments. Those that all ranks must agree on come from launches.h.
#pragma once

#include "kernels/workspace.h"

namespace pmpiaccel::kernels {

// The first member of the arguments of every kernel that has a workspace.
struct Launch {
  Address workspace;
  Address signals;
  Stamp serial;
  unsigned blocks;
};

struct Operands {
  Address send;
  Address recv;
  std::uint64_t bytes;  // up to the last element's last byte, which may be before its padding
  Reduction reduction;
};

// Slices that travel one way between two ranks' blocks, through slots in the receiver's scratch.
struct Flow {
  Address peer;     // the other end's workspace
  unsigned offset;  // of the slots in the block's part of the scratch
  unsigned slot_bytes;
};

// Lane i of a sender feeds lane i of its receiver.
struct Lane {
  Flow out;
  Flow in;
  unsigned out_node_rank;
};

struct Connections {
  Stamp epoch;  // above every stamp of earlier launches
  unsigned block_scratch_bytes;
  unsigned node_rank;
  unsigned lanes;
  // No rank has an earlier kernel running, so all slots are free from the start.
  bool all_idle;
  // Of a ring: odd blocks have lane 1, which runs the other way, in place of lane 0.
  bool two_way;
  Lane lane[kMaxLanes];
};

// The message is cut into slices. In each round, each block takes one chunk for each rank.
struct Slicing {
  std::uint64_t rounds;
  unsigned slices_per_chunk;
  unsigned slice_bytes;
};

// For ring and twoshot.
struct SlicedArgs {
  Launch launch;
  Operands operands;
  Slicing slicing;
  unsigned ranks;
  unsigned position;
  Connections connections;
};

struct OneshotArgs {
  Launch launch;
  Operands operands;
  std::uint64_t first_round;  // counted over the life of the mailboxes
  unsigned rounds;
  unsigned packs_per_round;
  unsigned ranks;
  unsigned rank;
  Address mailboxes[kMaxMeshRanks];
};

// Slices are dealt to the blocks in turn, so every block has the same share of every message.
struct Message {
  Address address;
  std::uint64_t bytes;
  unsigned slice_bytes;
};

struct DirectArgs {
  Launch launch;
  Message own_from;
  Address own_to;
  unsigned crews;  // how many lanes a block works on at once
  Message sends[kMaxLanes];
  Message receives[kMaxLanes];
  Connections connections;
};

constexpr unsigned kMaxSharedRanks = 64;
constexpr std::uint64_t kWarpBytes = std::uint64_t{kWarp} * kPackBytes;

struct SharedReduceArgs {
  Launch launch;
  std::uint64_t bytes;
  Reduction reduction;
  unsigned sources;
  unsigned targets;
  Address inputs[kMaxSharedRanks];
  Address outputs[kMaxSharedRanks];
};

// Bytes of every input, whose reduction goes to one output.
struct ScatteredPart {
  Address to;
  std::uint64_t offset;
  std::uint64_t bytes;
};

// No output may overlap an input.
struct SharedScatterArgs {
  Launch launch;
  Reduction reduction;
  unsigned sources;
  unsigned parts;
  Address inputs[kMaxSharedRanks];
  ScatteredPart part[kMaxSharedRanks];
};

struct Piece {
  Address to;
  Address from;
  std::uint64_t end;  // the bytes of this piece and all before it
};

// As many as fit in the 4 KiB that a launch may carry: all pairs of 12 ranks.
constexpr unsigned kMaxPieces = 160;

struct SharedMoveArgs {
  Launch launch;
  unsigned pieces;
  bool swaps;  // each piece trades places with its destination
  Piece piece[kMaxPieces];
};
static_assert(sizeof(SharedMoveArgs) <= 4096);

// Evenly spaced rows. A negative pitch wraps round.
struct Rows {
  Address to;
  Address from;
  std::uint64_t to_pitch;
  std::uint64_t from_pitch;
  std::uint64_t end;    // the units of these rows and all before them
  unsigned unit_bytes;  // a power of two, to which all of the rows are aligned
  unsigned units_in_a_row;
};

constexpr unsigned kMaxRows = 84;

// This kernel needs no workspace, and tells nobody when it has finished.
struct RowsArgs {
  unsigned blocks;
  unsigned count;
  Rows rows[kMaxRows];
};
static_assert(sizeof(RowsArgs) <= 4096);

}  // namespace pmpiaccel::kernels
