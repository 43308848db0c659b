// What a rank shows, in shared memory, to the leaders that work on its device memory. It is written
// only where it changes, so that it usually stays in their caches.
#pragma once

#include "gpu/exports.h"
#include "kernels/arguments.h"

namespace pmpiaccel::exec {

// Where a call's data are. A rank writes it before it votes, so a leader that has mapped those
// allocations before needs no message but the vote.
struct alignas(64) Claim {
  struct Buffer {
    std::uint64_t allocation_id;  // 0 if IPC can't export it
    std::uintptr_t address;
    std::uintptr_t begin;  // of the bytes in use; the same as `end` if there are none
    std::uintptr_t end;
    bool operator==(const Buffer&) const = default;
  };
  // Of an exchange with one rank on the node, from the buffers' addresses.
  struct Blocks {
    std::int64_t send_offset;
    std::int64_t send_bytes;
    std::int64_t recv_offset;
    bool operator==(const Blocks&) const = default;
  };

  Buffer send;
  Buffer recv;
  bool operator==(const Claim&) const = default;
};

// Who the rank is, and how to map those allocations. It is stable during the rank's turn.
struct alignas(64) Desk {
  int world_rank;
  int process;
  std::uint64_t withdrawals;
  std::size_t live_count;
  std::uint64_t live_ids[gpu::Exports::kCapacity];
  gpu::Allocation send;
  gpu::Allocation recv;
};

}  // namespace pmpiaccel::exec
