// Enough of CUDA C++ for g++ to compile the kernels' own source. Include it before them.
#pragma once

#include <cuda/atomic>

#include "kernel/grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these names are CUDA's.
#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __grid_constant__
#define __global__
#define __device__
#define __host__
#define __shared__ static thread_local
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

#define threadIdx (sim::position.thread)
#define blockIdx (sim::position.block)
#define blockDim (sim::position.block_size)
#define gridDim (sim::position.grid_size)

inline void __syncthreads() { sim::barrier(true); }
inline int __syncthreads_and(int vote) { return sim::barrier(vote != 0).no == 0; }
inline void __nanosleep(unsigned nanoseconds) { sim::sleep_thread(nanoseconds); }
inline void* __cvta_global_to_generic(std::size_t address) { return sim::global_pointer(address); }
// NOLINTEND(bugprone-reserved-identifier)
