// The arguments of the tests' own kernels.
#pragma once

#include <cstdint>

namespace gputest {

using Address = std::uint64_t;

struct FillArgs {
  Address to;
  std::uint64_t bytes;
  unsigned char pattern[16];  // repeated
  unsigned pattern_bytes;
  unsigned delay_ms;
};

struct CopyArgs {
  Address to;
  Address from;
  std::uint64_t bytes;
};

struct CompareArgs {
  Address left;
  Address right;
  std::uint64_t bytes;
  Address differences;  // 8 bytes, which the kernel adds to
};

struct HoldArgs {
  Address flag;  // 4 bytes
};

}  // namespace gputest
