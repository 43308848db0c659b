// Flags between GPUs and the host. Each has one writer: data, a block barrier, then `publish`.
// The reader calls `await` and then a block barrier.
#pragma once

#include <cuda/atomic>

#include "kernels/ring_args.h"

namespace pmpiaccel::kernels {

using SystemStamp = cuda::atomic_ref<Stamp, cuda::thread_scope_system>;

__device__ __forceinline__ void publish(Stamp& flag, Stamp stamp) {
  SystemStamp(flag).store(stamp, cuda::memory_order_release);
}

// Returns false if the host aborted the wait.
__device__ __forceinline__ bool await(Stamp& flag, Stamp stamp, Signals& signals) {
  // A look at the abort flag crosses PCIe, so it is rare.
  constexpr unsigned kPollsPerLook = 256;
  for (unsigned polls = 1; SystemStamp(flag).load(cuda::memory_order_acquire) < stamp; ++polls) {
    if (polls % kPollsPerLook != 0) continue;
    if (SystemStamp(signals.abort.stamp).load(cuda::memory_order_relaxed) != 0) return false;
    __nanosleep(100);
  }
  return true;
}

// All threads call this after their last store. The last block to arrive tells the host.
__device__ __forceinline__ void finish(unsigned& finished_blocks, Signals& signals, Stamp epoch) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (gridDim.x > 1) {
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> finished(finished_blocks);
    if (finished.fetch_add(1, cuda::memory_order_acq_rel) + 1 < gridDim.x) return;
    finished.store(0, cuda::memory_order_relaxed);
  }
  publish(signals.finished.stamp, epoch);
}

}  // namespace pmpiaccel::kernels
