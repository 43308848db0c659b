// What a rank shows the leader of its GPU, in shared memory. It is stable during the rank's turn,
// and written only where it changes, so that it usually stays in the leader's cache.
#pragma once

#include "gpu/exports.h"
#include "kernels/arguments.h"

namespace pmpiaccel::exec {

struct alignas(64) Desk {
  // From the buffer's address.
  struct Block {
    std::int64_t offset;
    std::int64_t bytes;

    bool operator==(const Block&) const = default;
  };
  struct Blocks {
    Block send;
    Block recv;

    bool operator==(const Blocks&) const = default;
  };

  std::uint64_t withdrawals;
  std::size_t live_count;
  std::uint64_t live_ids[gpu::Exports::kCapacity];
  gpu::Allocation send;
  gpu::Allocation recv;
  Blocks blocks[kernels::kMaxSharedRanks];
};

}  // namespace pmpiaccel::exec
