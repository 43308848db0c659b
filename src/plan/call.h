// One rank's view of a collective call, with no MPI or CUDA in it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/names.h"
#include "plan/layout.h"
#include "plan/spread.h"

namespace pmpiaccel::plan {

enum class Memory : std::uint8_t {
  none,  // no byte of it is used
  host,
  device
};

// In elements.
struct Block {
  std::int64_t displacement;
  std::int64_t count;
  bool operator==(const Block&) const = default;
};

struct Buffer {
  Memory memory = Memory::none;
  std::shared_ptr<const Layout> layout;
  std::vector<Block> blocks;  // one for each peer, or one in all for a reduction

  std::int64_t bytes(std::size_t block) const { return blocks[block].count * layout->size(); }
  // Where the block's first element has its origin.
  std::int64_t origin(std::size_t block) const {
    return blocks[block].displacement * layout->extent();
  }
  // Where the block's bytes start, if the layout is dense.
  std::int64_t start(std::size_t block) const { return origin(block) + layout->lower(); }
  std::int64_t reach(std::size_t block = 0) const { return layout->reach(blocks[block].count); }
  std::int64_t total_bytes() const;
};

// Of the ranks on this node, by their places there.
using RankSet = std::uint64_t;
constexpr RankSet only(int local_rank) { return RankSet{1} << local_rank; }
constexpr RankSet first_ranks(int count) { return ~RankSet{0} >> (64 - count); }

struct Call {
  Collective collective{};
  bool blocking = true;
  bool in_place = false;  // `send` then describes the receive buffer
  bool two_gpus = false;  // the two buffers are on different GPUs
  int rank = 0;           // -1 on an intercommunicator, where no block is the rank's own
  int ranks = 1;          // of the other group, on an intercommunicator
  Buffer send;
  Buffer recv;
  int root = 0;
  // Of a reduction: the elements of the result that each rank keeps, at the start of its receive
  // buffer. Empty if all keep all.
  std::vector<Block> parts;
  // For the MPI's own call.
  bool keeps_layout = false;    // it must see the very datatypes, so a stand-in keeps their gaps
  bool result_is_read = false;  // it reads the receive buffer, or may leave some of it as it was
  // For a reduction: who besides the MPI knows its type and operation, and a number for that pair.
  bool kernels_reduce = false;
  bool nccl_reduces = false;
  std::uint32_t reduction_id = 0;
  bool ordered = false;  // must be reduced in rank order
  std::int64_t scratch_bytes = 0;
  std::int64_t segment_bytes = 0;  // of the messages between nodes
  const Spread* spread = nullptr;  // null on one node, and where the ranks don't vote
  // For `hierarchical`: the local rank that launches for each local rank's GPU.
  std::vector<int> gpu_leaders;

  // Host if either buffer is.
  Memory memory() const;
  Block kept() const { return parts.empty() ? send.blocks[0] : parts[rank]; }

  // The ranks on this node count from 0, in the communicator's order.
  int local_rank() const { return spread != nullptr ? spread->place_on_node(rank) : rank; }
  int local_ranks() const {
    return spread != nullptr ? static_cast<int>(neighbours().size()) : ranks;
  }
  int rank_of_local(int local) const { return spread != nullptr ? neighbours()[local] : local; }
  std::span<const int> neighbours() const { return spread->ranks_on(spread->node_of(rank)); }
  RankSet ranks_led_by(int local) const;
};

}  // namespace pmpiaccel::plan
