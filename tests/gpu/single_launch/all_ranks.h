// The argument of a launch that holds the blocks of every rank.
#pragma once

#include "kernels/arguments.h"

namespace single_launch {

constexpr unsigned kMaxRanks = 8;

template <class Args>
struct AllRanks {
  unsigned ranks;  // 0 makes the launch an empty one
  unsigned blocks_per_rank;
  Args of[kMaxRanks];
};

}  // namespace single_launch
