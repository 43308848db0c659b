// Moving and reducing data 16 bytes at a time.
#pragma once

#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/workspace.h"

namespace pmpiaccel::kernels {

// Telling the compiler that an address is global spares each access a check of its space.
template <class T = unsigned char>
__device__ __forceinline__ T* global(Address address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

struct alignas(kPackBytes) Pack {
  std::uint32_t words[kPackBytes / 4];
};

__device__ __forceinline__ bool aligned(const void* pointer, unsigned alignment) {
  return reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0;
}

// One bit for each byte of a pack that is data: before the end, and not padding.
template <class Size>
__device__ __forceinline__ unsigned data_mask(Size bytes_left, unsigned padding) {
  const unsigned bytes = bytes_left < kPackBytes ? static_cast<unsigned>(bytes_left) : kPackBytes;
  return ((1U << bytes) - 1) & ~padding;
}

// Reads the masked bytes of a pack, from any address.
__device__ __forceinline__ Pack load_some(const unsigned char* from, unsigned mask) {
  if (mask == 0xFFFF && aligned(from, kPackBytes)) return *reinterpret_cast<const Pack*>(from);
  Pack pack{};
#pragma unroll
  for (unsigned word = 0; word < 4; ++word) {
    const unsigned bytes = mask >> (4 * word) & 0xF;
    if (bytes == 0xF && aligned(from, 4)) {
      pack.words[word] = reinterpret_cast<const std::uint32_t*>(from)[word];
      continue;
    }
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      if (bytes >> i & 1) pack.words[word] |= unsigned{from[4 * word + i]} << (8 * i);
    }
  }
  return pack;
}

__device__ __forceinline__ void store_some(unsigned char* to, const Pack& pack, unsigned mask) {
  if (mask == 0xFFFF && aligned(to, kPackBytes)) {
    *reinterpret_cast<Pack*>(to) = pack;
    return;
  }
#pragma unroll
  for (unsigned word = 0; word < 4; ++word) {
    const unsigned bytes = mask >> (4 * word) & 0xF;
    if (bytes == 0xF && aligned(to, 4)) {
      reinterpret_cast<std::uint32_t*>(to)[word] = pack.words[word];
      continue;
    }
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      if (bytes >> i & 1)
        to[4 * word + i] = static_cast<unsigned char>(pack.words[word] >> (8 * i));
    }
  }
}

template <unsigned Depth>
struct Packs {
  Pack at[Depth];
};

template <unsigned Count>
struct Words {
  std::uint32_t at[Count];
};

template <unsigned Depth>
struct Combine {
  Packs<Depth>& total;
  const Packs<Depth>& operand;

  template <class T, Operator Op>
  __device__ __forceinline__ void operator()() {
    // By value and a word at a time: nvcc turns a memcpy into local memory or single bytes.
    constexpr unsigned kWords = (sizeof(T) + 3) / 4;
    struct Elements {
      T at[sizeof(Words<kWords>) / sizeof(T)];
    };
#pragma unroll
    for (unsigned word = 0; word < Depth * 4; word += kWords) {
      Words<kWords> ours;
      Words<kWords> theirs;
#pragma unroll
      for (unsigned i = 0; i < kWords; ++i) {
        ours.at[i] = total.at[word / 4].words[word % 4 + i];
        theirs.at[i] = operand.at[word / 4].words[word % 4 + i];
      }
      auto left = __builtin_bit_cast(Elements, ours);
      const auto right = __builtin_bit_cast(Elements, theirs);
#pragma unroll
      for (unsigned i = 0; i < sizeof left / sizeof(T); ++i) {
        left.at[i] = apply<Op>(left.at[i], right.at[i]);
      }
      ours = __builtin_bit_cast(Words<kWords>, left);
#pragma unroll
      for (unsigned i = 0; i < kWords; ++i) total.at[word / 4].words[word % 4 + i] = ours.at[i];
    }
  }
};

// Adds operands `first` and on, of `count` in all, to `total` from left to right. The choice of
// arithmetic is the same for every thread and the kernels wait on memory, so one kernel can serve
// every type and operation.
template <unsigned Depth, unsigned Width>
__device__ __forceinline__ void fold(Packs<Depth>& total, Packs<Depth> (&operands)[Width],
                                     unsigned first, unsigned count, Reduction reduction) {
  // Shifting the operands down keeps them in registers without unrolling the arithmetic.
#pragma unroll 1
  for (unsigned i = first; i < count && i < first + Width; ++i) {
    if (i == 0) {
      total = operands[0];
    } else {
      visit(reduction, Combine<Depth>{total, operands[0]});
    }
#pragma unroll
    for (unsigned later = 1; later < Width; ++later) operands[later - 1] = operands[later];
  }
}

// The threads that share a piece of work.
struct Crew {
  unsigned index;
  unsigned size;
};

__device__ __forceinline__ Crew whole_block() { return {threadIdx.x, blockDim.x}; }

// `address(i)` for each i below `count`.
template <class AddressOf>
struct Places {
  unsigned count;
  AddressOf address;

  __device__ __forceinline__ Address low_bits() const {
    Address bits = 0;
    for (unsigned i = 0; i < count; ++i) bits |= address(i);
    return bits % kPackBytes;
  }
};

template <class AddressOf>
__device__ __forceinline__ Places<AddressOf> places(unsigned count, AddressOf address) {
  return {count, address};
}

// A thread's next `Depth` packs, which are `stride` bytes apart, from `Width` sources at a time.
template <unsigned Depth, unsigned Width, bool Whole, bool Reduces, class Size, class From,
          class To>
__device__ __forceinline__ void move_packs(Size offset, Size stride, Size end, const From& from,
                                           const To& to, Reduction reduction) {
  const unsigned mask = data_mask(end - offset, padding_of(reduction.element));
  Packs<Depth> total{};
  for (unsigned first = 0; first < from.count; first += Width) {
    Packs<Depth> loaded[Width]{};
#pragma unroll
    for (unsigned source = 0; source < Width; ++source) {
      if (first + source >= from.count) break;
      const unsigned char* base = global(from.address(first + source)) + offset;
#pragma unroll
      for (unsigned i = 0; i < Depth && offset + i * stride < end; ++i) {
        loaded[source].at[i] =
            Whole ? *reinterpret_cast<const Pack*>(base + i * stride) : load_some(base, mask);
      }
    }
    if constexpr (Reduces) {
      fold(total, loaded, first, from.count, reduction);
    } else {
      total = loaded[0];
    }
  }
  for (unsigned target = 0; target < to.count; ++target) {
    unsigned char* base = global(to.address(target)) + offset;
    if constexpr (!Whole) store_some(base, total.at[0], mask);
#pragma unroll
    for (unsigned i = 0; Whole && i < Depth && offset + i * stride < end; ++i) {
      *reinterpret_cast<Pack*>(base + i * stride) = total.at[i];
    }
  }
}

// Reduces the sources in their order and writes the result to every target, at any alignment. A
// thread keeps Depth x Width loads in flight, to cover the memory's latency.
template <unsigned Depth, unsigned Width, bool Reduces = true, class Size, class From, class To>
__device__ __forceinline__ void reduce_copy(Crew crew, Size bytes, const From& from, const To& to,
                                            Reduction reduction) {
  const Size stride = Size{crew.size} * kPackBytes;
  const Size own = Size{crew.index} * kPackBytes;
  const bool plain = (from.low_bits() | to.low_bits() | padding_of(reduction.element)) == 0;
  const Size whole = plain ? bytes / kPackBytes * kPackBytes : 0;
  for (Size offset = own; offset < whole; offset += Depth * stride) {
    move_packs<Depth, Width, true, Reduces>(offset, stride, whole, from, to, reduction);
  }
  for (Size offset = whole + own; offset < bytes; offset += stride) {
    move_packs<1, Width, false, Reduces>(offset, stride, bytes, from, to, reduction);
  }
}

// Neighbouring threads take neighbouring words. With twice the depth, registers spill on sm_120.
template <class Size>
__device__ __forceinline__ void copy_words(Crew crew, Address to, Address from, Size words) {
  constexpr unsigned kDepth = 8;
  for (Size first = crew.index; first < words; first += Size{crew.size} * kDepth) {
    const std::uint32_t* source = global<std::uint32_t>(from) + first;
    std::uint32_t* target = global<std::uint32_t>(to) + first;
    const Size left = words - first;
    std::uint32_t held[kDepth]{};
#pragma unroll
    for (unsigned i = 0; i < kDepth; ++i) {
      if (const unsigned at = i * crew.size; at < left) held[i] = source[at];
    }
#pragma unroll
    for (unsigned i = 0; i < kDepth; ++i) {
      if (const unsigned at = i * crew.size; at < left) target[at] = held[i];
    }
  }
}

// `element` only says which bytes are padding.
template <class Size>
__device__ __forceinline__ void copy(Crew crew, Address to, Address from, Size bytes,
                                     Element element = Element::u8) {
  // The blocks of an Alltoallv are seldom aligned to more than their element.
  const Address low_bits = (to | from) % kPackBytes;
  if (low_bits != 0 && low_bits % 4 == 0 && padding_of(element) == 0) {
    copy_words(crew, to, from, bytes / 4);
    to += bytes / 4 * 4;
    from += bytes / 4 * 4;
    bytes %= 4;
  }
  reduce_copy<4, 1, false>(crew, bytes, places(1, [=](unsigned) { return from; }),
                           places(1, [=](unsigned) { return to; }), {element, {}});
}

}  // namespace pmpiaccel::kernels
