// What each rank knows alone about a call, and what all of them know once that is added up.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "plan/call.h"

namespace pmpiaccel::plan {

// What an algorithm needs the ranks to set up together. The first kLinkKinds are links.
enum class Facility : std::uint8_t {
  survey,        // the model of the node's GPUs
  ring,          // each rank's workspace, mapped by its two neighbours
  mesh,          // each rank's workspace, mapped by all on the node
  nccl,          // a communicator
  leaders_nccl,  // one with only the leader of each GPU
  kernels,       // loaded on every rank
  // The rest last for one call: each rank's buffers or its scratch, mapped by
  shared_buffers,  // the one leader,
  shared_scratch,
  gpu_buffers,  // the leader of its GPU,
  gpu_scratch,
  node_buffers,  // or all leaders on its node.
  node_scratch,
};
constexpr std::size_t kLinkKinds = index_of(Facility::kernels);
constexpr std::size_t kFacilities = index_of(Facility::node_scratch) + 1;

// One bit for each.
using Facilities = std::uint16_t;
template <class... Some>
constexpr Facilities set_of(Some... facilities) {
  return (0 | ... | (1 << index_of(facilities)));
}
// Counts among those tried: the rank's buffers were on show before its vote.
constexpr Facilities kClaimed = 1U << kFacilities;
constexpr Facility first_of(Facilities set) { return static_cast<Facility>(std::countr_zero(set)); }

struct Ballot {
  // Adds up to 0 over the ranks if their sizes and operations match.
  std::uint64_t balance = 0;
  std::int64_t largest = 0;  // block that it sends
  std::uint64_t gpu = 0;     // from its UUID; 0 for none
  std::uint64_t finished_calls = 0;
  Facilities tried = 0;     // that this rank has been through the set-up of, for this context
  Facilities unusable = 0;  // those of them whose set-up failed
  Memory memory = Memory::none;
  bool dense = true;
  bool two_gpus = false;
  bool misaligned = false;
  bool in_place = false;
  bool failed = false;
  // Only across nodes.
  bool cut_off = false;      // its node's shared memory can't serve the call
  bool used_device = false;  // in a call whose vote was skipped
};

struct Tally {
  std::uint64_t balance = 0;
  std::int64_t largest = 0;
  // If the ranks that have a GPU all have the same, the first rank there; otherwise -1.
  std::int16_t leader = -1;
  Facilities tried = 0;     // by all ranks, so that it needs no set-up
  Facilities unusable = 0;  // by any
  bool any_host = false;
  bool any_device = false;
  bool any_in_place = false;
  bool dense = true;
  bool two_gpus = false;
  bool misaligned = false;
  bool gpu_shared = false;
  bool failed = false;
  bool cut_off = false;
  bool used_device = false;

  bool operator==(const Tally&) const = default;
  bool matched() const { return balance == 0; }
  // Takes in other ranks' tally, which says nothing of who shares a GPU with these.
  void add(const Tally& other);
};

// Fills in all that follows from the call.
Ballot ballot_for(const Call& call);

// Of the ranks on one node.
Tally add_up(std::span<const Ballot> ballots);

}  // namespace pmpiaccel::plan
