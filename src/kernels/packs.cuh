// Moving and reducing data 16 bytes at a time.
#pragma once

#include <cstdint>

#include "kernels/reduction.h"
#include "kernels/ring_args.h"

namespace pmpiaccel::kernels {

// Telling the compiler that an address is global spares each access a check of its space.
template <class T>
__device__ __forceinline__ T* global(Address address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

struct alignas(kPackBytes) Pack {
  std::uint32_t words[kPackBytes / 4];
};

__device__ __forceinline__ bool aligned(const void* pointer, unsigned alignment) {
  return reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0;
}

// Reads up to one pack from any address, and nothing past `bytes`.
__device__ __forceinline__ Pack load_some(const unsigned char* from, unsigned bytes) {
  if (bytes >= kPackBytes && aligned(from, kPackBytes)) return *reinterpret_cast<const Pack*>(from);
  Pack pack{};
  if (bytes >= kPackBytes && aligned(from, 4)) {
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) pack.words[i] = reinterpret_cast<const unsigned*>(from)[i];
  } else {
#pragma unroll
    for (unsigned i = 0; i < kPackBytes; ++i) {
      if (i < bytes) pack.words[i / 4] |= unsigned{from[i]} << (i % 4 * 8);
    }
  }
  return pack;
}

__device__ __forceinline__ void store_some(unsigned char* to, const Pack& pack, unsigned bytes) {
  if (bytes >= kPackBytes && aligned(to, kPackBytes)) {
    *reinterpret_cast<Pack*>(to) = pack;
  } else if (bytes >= kPackBytes && aligned(to, 4)) {
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) reinterpret_cast<unsigned*>(to)[i] = pack.words[i];
  } else {
#pragma unroll
    for (unsigned i = 0; i < kPackBytes; ++i) {
      if (i < bytes) to[i] = static_cast<unsigned char>(pack.words[i / 4] >> (i % 4 * 8));
    }
  }
}

template <unsigned Count>
struct Packs {
  Pack at[Count];
};

template <unsigned Count>
struct Combine {
  Packs<Count>& total;
  const Packs<Count>& operand;

  template <class T, Operator Op>
  __device__ __forceinline__ void operator()() {
    struct Elements {
      T at[kPackBytes / sizeof(T)];
    };
#pragma unroll
    for (unsigned pack = 0; pack < Count; ++pack) {
      auto left = __builtin_bit_cast(Elements, total.at[pack]);
      const auto right = __builtin_bit_cast(Elements, operand.at[pack]);
#pragma unroll
      for (unsigned i = 0; i < kPackBytes / sizeof(T); ++i) {
        left.at[i] = apply<Op>(left.at[i], right.at[i]);
      }
      total.at[pack] = __builtin_bit_cast(Pack, left);
    }
  }
};

// One pass over a slice: up to two sources, reduced if there are two, to up to two destinations.
// Null means unused. The application's buffers may have any alignment; slots hold whole packs.
struct Transfer {
  const unsigned char* input;
  const Pack* inbox;
  unsigned char* output;
  Pack* outbox;
  Reduction reduction;

  // All threads of the block call this.
  __device__ __forceinline__ void run(unsigned bytes) const {
    // Enough loads in flight to cover the memory's latency.
    constexpr unsigned kBatch = 4;
    const unsigned batch_packs = kBatch * blockDim.x;
    const bool whole = aligned(input, kPackBytes) && aligned(output, kPackBytes);
    const unsigned batched = whole ? bytes / kPackBytes / batch_packs * batch_packs : 0;
    unsigned pack = threadIdx.x;
    for (; pack < batched; pack += batch_packs) move<kBatch, true>(pack, bytes);
    for (; pack * kPackBytes < bytes; pack += blockDim.x) move<1, false>(pack, bytes);
  }

 private:
  template <unsigned Count, bool Whole>
  __device__ __forceinline__ void move(unsigned first, unsigned bytes) const {
    Packs<Count> total{};
    Packs<Count> own{};
#pragma unroll
    for (unsigned i = 0; i < Count; ++i) {
      const unsigned pack = first + i * blockDim.x;
      const unsigned offset = pack * kPackBytes;
      if (inbox) total.at[i] = inbox[pack];
      if (input) {
        own.at[i] = Whole ? reinterpret_cast<const Pack*>(input)[pack]
                          : load_some(input + offset, bytes - offset);
      }
    }
    if (!inbox) total = own;
    // The choice is the same for every thread and the loop waits on memory, so one kernel can
    // serve every type and operation.
    if (inbox && input) visit(reduction, Combine<Count>{total, own});
#pragma unroll
    for (unsigned i = 0; i < Count; ++i) {
      const unsigned pack = first + i * blockDim.x;
      const unsigned offset = pack * kPackBytes;
      if (outbox) outbox[pack] = total.at[i];
      if (output && Whole) reinterpret_cast<Pack*>(output)[pack] = total.at[i];
      if (output && !Whole) store_some(output + offset, total.at[i], bytes - offset);
    }
  }
};

}  // namespace pmpiaccel::kernels
