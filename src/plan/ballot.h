// What each rank knows alone about a call, and what all of them know once that is added up.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "plan/call.h"

namespace pmpiaccel::plan {

// What an algorithm needs the ranks to set up together. The first kLinkKinds outlast the call.
enum class Facility : std::uint8_t {
  ring,            // each rank's workspace, mapped by its two neighbours
  mesh,            // each rank's workspace, mapped by all
  nccl,            // a communicator
  shared_buffers,  // each rank's buffers, mapped by the leader
  shared_scratch,  // each rank's scratch, mapped by the leader
  none
};
constexpr std::size_t kLinkKinds = 3;
constexpr std::size_t kFacilities = index_of(Facility::none) + 1;

struct Ballot {
  // Adds up to 0 over the ranks if their sizes and operations match.
  std::uint64_t balance = 0;
  std::int64_t largest = 0;  // block that it sends
  std::uint64_t gpu = 0;     // from its UUID; 0 for none
  // The links that this rank has ready for the call; 0 for none.
  std::array<std::uint64_t, kLinkKinds> links{};
  std::uint64_t finished_calls = 0;
  Memory memory = Memory::none;
  bool dense = true;
  bool two_gpus = false;
  bool misaligned = false;
  bool failed = false;
};

struct Tally {
  std::int64_t largest = 0;
  // If the ranks that have a GPU all have the same, the first rank there; otherwise -1.
  int leader = -1;
  bool any_host = false;
  bool any_device = false;
  bool dense = true;
  bool two_gpus = false;
  bool misaligned = false;
  bool gpu_shared = false;
  bool matched = true;
  bool failed = false;
  // All ranks hold the same link, so it needs no set-up.
  std::array<bool, kLinkKinds> ready{};
};

// Fills in all that follows from the call.
Ballot ballot_for(const Call& call);

Tally add_up(std::span<const Ballot> ballots);

}  // namespace pmpiaccel::plan
