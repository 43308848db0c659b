// What each rank knows alone about a call, and what all of them know once that is added up.
#pragma once

#include <cstdint>
#include <span>

#include "plan/call.h"

namespace pmpiaccel::plan {

struct Ballot {
  // Adds up to 0 over the ranks if their sizes and operations match.
  std::uint64_t balance = 0;
  std::uint64_t gpu = 0;  // from its UUID; 0 for none
  // The links that this rank has ready for the call; 0 for none.
  std::uint64_t ring_link = 0;
  std::uint64_t nccl_link = 0;
  Memory memory = Memory::none;
  bool dense = true;
  bool two_gpus = false;
  bool failed = false;
};

struct Tally {
  bool any_host = false;
  bool any_device = false;
  bool dense = true;
  bool two_gpus = false;
  bool gpu_shared = false;
  bool matched = true;
  bool failed = false;
  // All ranks hold the same link, so it needs no set-up.
  bool ring_ready = false;
  bool nccl_ready = false;
};

// Fills in all that follows from the call.
Ballot ballot_for(const Call& call);

Tally add_up(std::span<const Ballot> ballots);

}  // namespace pmpiaccel::plan
