// Flags between GPUs and the host. Each has one writer: data, a block barrier, then `publish`.
// The reader calls `await` and then a block barrier.
#pragma once

#include <cuda/atomic>

#include "kernels/arguments.h"
#include "kernels/packs.cuh"

namespace pmpiaccel::kernels {

using SystemWord = cuda::atomic_ref<std::uint64_t, cuda::thread_scope_system>;

__device__ __forceinline__ void publish(Stamp& flag, Stamp stamp) {
  SystemWord(flag).store(stamp, cuda::memory_order_release);
}

// Every wait in a kernel is this one. Returns false if the host aborted it.
template <class Ready>
__device__ __forceinline__ bool spin_until(const Launch& launch, Ready ready) {
  // A look at the abort flag crosses PCIe, so it is rare.
  constexpr unsigned kPollsPerLook = 256;
  for (unsigned polls = 1; !ready(); ++polls) {
    if (polls % kPollsPerLook != 0) continue;
    const SystemWord abort(global<Signals>(launch.signals)->abort.stamp);
    if (abort.load(cuda::memory_order_relaxed) != 0) return false;
    __nanosleep(100);
  }
  return true;
}

__device__ __forceinline__ bool await(const Launch& launch, Stamp& flag, Stamp stamp) {
  return spin_until(launch,
                    [&] { return SystemWord(flag).load(cuda::memory_order_acquire) >= stamp; });
}

// All threads call this after their last store. The last block to arrive tells the host.
__device__ __forceinline__ void finish(const Launch& launch, bool succeeded = true) {
  if (__syncthreads_and(succeeded) == 0 || threadIdx.x != 0) return;
  if (launch.blocks > 1) {
    const cuda::atomic_ref<unsigned, cuda::thread_scope_device> finished(
        global<Flags>(launch.workspace)->finished_blocks);
    if (finished.fetch_add(1, cuda::memory_order_acq_rel) + 1 < launch.blocks) return;
    finished.store(0, cuda::memory_order_relaxed);
  }
  publish(global<Signals>(launch.signals)->finished.stamp, launch.serial);
}

}  // namespace pmpiaccel::kernels
