// Allreduce in one hop: each thread pushes a pack to every peer and reduces what it gets, in rank
// order. Each word carries its own flag, so there is no fence and no barrier.
//
// A thread writes round r+2 over round r only after it has read the peer's round r+1, which that
// peer's thread sent after it had read round r. For that, all rounds of a launch have the same
// width.
#pragma once

#include "kernels/flags.cuh"
#include "kernels/launches.h"

namespace pmpiaccel::kernels {

// Where one thread's pack of one round goes in a mailbox.
class Letter {
 public:
  __device__ __forceinline__ Letter(const OneshotArgs& args, std::uint64_t round, unsigned pack)
      : args_(args),
        stride_(mailbox_packs(args.ranks)),
        first_(static_cast<unsigned>(round % 2 * (kMailboxBytes / 2 / 8)) + pack),
        flag_(static_cast<std::uint32_t>(round) | 1U << 31) {}

  __device__ __forceinline__ void push(unsigned receiver, const Pack& pack) const {
    std::uint64_t* words = at(receiver, args_.rank);
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      SystemWord(words[std::size_t{i} * stride_])
          .store(std::uint64_t{flag_} << 32 | pack.words[i], cuda::memory_order_relaxed);
    }
  }

  // Returns whether all of it has come.
  __device__ __forceinline__ bool peek(unsigned sender, Pack& pack) const {
    std::uint64_t* words = at(args_.rank, sender);
    bool complete = true;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const std::uint64_t word =
          SystemWord(words[std::size_t{i} * stride_]).load(cuda::memory_order_relaxed);
      pack.words[i] = static_cast<std::uint32_t>(word);
      complete &= word >> 32 == flag_;
    }
    return complete;
  }

 private:
  // Neighbouring threads use neighbouring words.
  __device__ __forceinline__ std::uint64_t* at(unsigned receiver, unsigned sender) const {
    return global<std::uint64_t>(args_.mailboxes[receiver]) + (first_ + sender * 4 * stride_);
  }

  const OneshotArgs& args_;
  unsigned stride_;
  unsigned first_;
  std::uint32_t flag_;
};

// One pack of the application's buffers.
struct OneshotPack {
  __device__ __forceinline__ OneshotPack(const OneshotArgs& args, unsigned round, unsigned pack)
      : offset((std::uint64_t{round} * args.packs_per_round + pack) * kPackBytes),
        mask(data_mask(offset < args.operands.bytes ? args.operands.bytes - offset : 0,
                       padding_of(args.operands.reduction.element))),
        input(load_some(global(args.operands.send) + offset, mask)),
        letter(args, args.first_round + round, pack) {}

  std::uint64_t offset;
  unsigned mask;
  Pack input;
  Letter letter;
};

__device__ __forceinline__ bool collect(const OneshotArgs& args, const OneshotPack& own) {
  constexpr unsigned kWidth = 4;
  Packs<1> total{};
  for (unsigned first = 0; first < args.ranks; first += kWidth) {
    Packs<1> got[kWidth];
    const auto all_here = [&] {
      bool complete = true;
#pragma unroll
      for (unsigned i = 0; i < kWidth; ++i) {
        const unsigned peer = first + i;
        got[i].at[0] = own.input;
        if (peer < args.ranks && peer != args.rank) complete &= own.letter.peek(peer, got[i].at[0]);
      }
      return complete;
    };
    if (!spin_until(args.launch, all_here)) return false;
    fold(total, got, first, args.ranks, args.operands.reduction);
  }
  store_some(global(args.operands.recv) + own.offset, total.at[0], own.mask);
  return true;
}

__device__ __forceinline__ void oneshot(const OneshotArgs& args, unsigned block) {
  const unsigned first = block * blockDim.x + threadIdx.x;
  const unsigned stride = args.launch.blocks * blockDim.x;
  bool going = true;
  for (unsigned round = 0; going && round < args.rounds; ++round) {
    for (unsigned pack = first; pack < args.packs_per_round; pack += stride) {
      const OneshotPack own(args, round, pack);
      for (unsigned peer = args.rank + 1; peer < args.rank + args.ranks; ++peer) {
        own.letter.push(peer < args.ranks ? peer : peer - args.ranks, own.input);
      }
    }
    for (unsigned pack = first; going && pack < args.packs_per_round; pack += stride) {
      going = collect(args, OneshotPack(args, round, pack));
    }
  }
  finish(args.launch, going);
}

}  // namespace pmpiaccel::kernels
