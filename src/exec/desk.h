// What a rank shows the leader of its GPU, in shared memory. It is stable during the rank's turn.
#pragma once

#include "gpu/exports.h"
#include "kernels/arguments.h"

namespace pmpiaccel::exec {

struct alignas(64) Desk {
  struct Buffer {
    std::uintptr_t address;  // in its owner's process
    gpu::Allocation allocation;
  };
  // From the buffer's address.
  struct Block {
    std::int64_t offset;
    std::int64_t bytes;
  };

  bool offered;
  std::uint64_t withdrawals;
  std::size_t live_count;
  Buffer send;
  Buffer recv;
  struct {
    Block send;
    Block recv;
  } blocks[kernels::kMaxSharedRanks];
  std::uint64_t live_ids[gpu::Exports::kCapacity];
};

}  // namespace pmpiaccel::exec
