// The library's kernels, with each rank as a range of blocks.
#include "all_ranks.h"
#include "kernels/oneshot.cuh"
#include "kernels/ring.cuh"
#include "kernels/twoshot.cuh"

namespace single_launch {

using namespace pmpiaccel::kernels;

#define ALL_RANKS(name, Args)                                                   \
  extern "C" __global__ void __launch_bounds__(kMaxThreads, 1)                  \
      all_ranks_##name(const __grid_constant__ AllRanks<Args> all) {            \
    const unsigned rank = blockIdx.x / all.blocks_per_rank;                     \
    if (rank < all.ranks) name(all.of[rank], blockIdx.x % all.blocks_per_rank); \
  }
ALL_RANKS(oneshot, OneshotArgs)
ALL_RANKS(twoshot, SlicedArgs)
ALL_RANKS(ring, SlicedArgs)
#undef ALL_RANKS

}  // namespace single_launch
