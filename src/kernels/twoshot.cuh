// Allreduce in two hops: each rank gathers one slice from all, reduces it in rank order, and sends
// the result to all.
#pragma once

#include "kernels/channel.cuh"

namespace pmpiaccel::kernels {

class Twoshot {
 public:
  __device__ __forceinline__ Twoshot(const SlicedArgs& args, unsigned block, Channel& channel)
      : args_(args), block_(block), lanes_(args.ranks - 1), channel_(channel) {}

  __device__ __forceinline__ bool scatter(std::uint64_t round) {
    if (!channel_.acquire(false, true)) return false;
    for_each_peer([&](unsigned lane, Crew crew) {
      const Slice slice = slice_of(args_.position + 1 + lane, round);
      copy(crew, channel_.outbox(lane), args_.operands.send + slice.offset, slice.bytes, element());
    });
    channel_.release(false, true);
    return true;
  }

  __device__ __forceinline__ bool reduce(std::uint64_t round) {
    if (!channel_.acquire(true, true)) return false;
    const Slice slice = slice_of(args_.position, round);
    const auto source = [&](unsigned rank) {
      if (rank == args_.position) return args_.operands.send + slice.offset;
      return channel_.inbox(rank < args_.position ? args_.position - 1 - rank
                                                  : args_.position + lanes_ - rank);
    };
    const auto target = [&](unsigned lane) {
      return lane < lanes_ ? channel_.outbox(lane) : args_.operands.recv + slice.offset;
    };
    reduce_copy<2, 4>(whole_block(), slice.bytes, places(args_.ranks, source),
                      places(args_.ranks, target), args_.operands.reduction);
    channel_.release(true, true);
    return true;
  }

  __device__ __forceinline__ bool gather(std::uint64_t round) {
    if (!channel_.acquire(true, false)) return false;
    for_each_peer([&](unsigned lane, Crew crew) {
      const Slice slice = slice_of(args_.position + lanes_ - lane, round);
      copy(crew, args_.operands.recv + slice.offset, channel_.inbox(lane), slice.bytes, element());
    });
    channel_.release(true, false);
    return true;
  }

 private:
  template <class Work>
  __device__ __forceinline__ void for_each_peer(Work work) const {
    if (lanes_ > 0) for_each_lane(lanes_, lanes_, work);
  }

  __device__ __forceinline__ Slice slice_of(unsigned rank, std::uint64_t round) const {
    return {(round * args_.launch.blocks + block_) * args_.ranks + rank % args_.ranks,
            args_.slicing.slice_bytes, args_.operands.bytes};
  }
  __device__ __forceinline__ Element element() const { return args_.operands.reduction.element; }

  const SlicedArgs& args_;
  unsigned block_;
  unsigned lanes_;
  Channel& channel_;
};

__device__ __forceinline__ void twoshot(const SlicedArgs& args, unsigned block) {
  const std::uint64_t rounds = args.slicing.rounds;
  const auto slices = [&](unsigned) { return 2 * rounds; };
  Channel channel(args.launch, args.connections, block, slices, slices);
  Twoshot phases(args, block, channel);
  // Each phase is a round behind the one before, so what it waits for has long been on its way.
  for (std::uint64_t step = 0; step < rounds + 2; ++step) {
    if (step < rounds && !phases.scatter(step)) return;
    if (step >= 1 && step <= rounds && !phases.reduce(step - 1)) return;
    if (step >= 2 && !phases.gather(step - 2)) return;
  }
  finish(args.launch);
}

}  // namespace pmpiaccel::kernels
