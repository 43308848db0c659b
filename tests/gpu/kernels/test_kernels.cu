// Kernels that stand for an application's own work in tests.
#include <cuda/atomic>
#include <cuda/std/chrono>

#include "test_args.h"

namespace gputest {
namespace {

constexpr unsigned kNapNanoseconds = 100'000;

template <class T = unsigned char>
__device__ T* pointer(Address address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

// Each thread takes short runs of bytes in turn, which suits a CPU's cache as well.
template <class Visitor>
__device__ void for_each_byte(std::uint64_t bytes, Visitor visit) {
  constexpr std::uint64_t kRun = 256;
  const std::uint64_t stride = kRun * gridDim.x * blockDim.x;
  for (std::uint64_t run = kRun * (blockIdx.x * blockDim.x + threadIdx.x); run < bytes;
       run += stride) {
    const std::uint64_t end = run + kRun < bytes ? run + kRun : bytes;
    for (std::uint64_t i = run; i < end; ++i) visit(i);
  }
}

}  // namespace

extern "C" __global__ void test_fill(const __grid_constant__ FillArgs args) {
  using Clock = cuda::std::chrono::system_clock;
  const auto start = Clock::now() + cuda::std::chrono::milliseconds(args.delay_ms);
  while (Clock::now() < start) __nanosleep(kNapNanoseconds);
  unsigned char* to = pointer(args.to);
  for_each_byte(args.bytes,
                [&](std::uint64_t i) { to[i] = args.pattern[i & (args.pattern_bytes - 1)]; });
}

extern "C" __global__ void test_copy(const __grid_constant__ CopyArgs args) {
  unsigned char* to = pointer(args.to);
  const unsigned char* from = pointer(args.from);
  for_each_byte(args.bytes, [&](std::uint64_t i) { to[i] = from[i]; });
}

extern "C" __global__ void test_compare(const __grid_constant__ CompareArgs args) {
  const unsigned char* left = pointer(args.left);
  const unsigned char* right = pointer(args.right);
  std::uint64_t found = 0;
  for_each_byte(args.bytes, [&](std::uint64_t i) { found += left[i] != right[i]; });
  if (found == 0) return;
  cuda::atomic_ref<std::uint64_t, cuda::thread_scope_device>(
      *pointer<std::uint64_t>(args.differences))
      .fetch_add(found, cuda::memory_order_relaxed);
}

extern "C" __global__ void test_hold(const __grid_constant__ HoldArgs args) {
  const cuda::atomic_ref<unsigned, cuda::thread_scope_system> flag(*pointer<unsigned>(args.flag));
  while (flag.load(cuda::memory_order_acquire) == 0) __nanosleep(kNapNanoseconds);
}

}  // namespace gputest
