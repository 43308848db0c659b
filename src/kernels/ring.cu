// Allreduce round a ring: reduce-scatter, then allgather. Block b of each rank talks only to block
// b of its two neighbours, through a queue of slots in the receiver's workspace.
#include "kernels/flags.cuh"
#include "kernels/packs.cuh"
#include "kernels/ring_args.h"

namespace pmpiaccel::kernels {
namespace {

// One block's two queues. Every thread keeps the same counts.
class Channel {
 public:
  __device__ explicit Channel(const RingArgs& args)
      : args_(args),
        own_(*global<Workspace>(args.own)),
        next_(*global<Workspace>(args.next)),
        previous_(*global<Workspace>(args.previous)),
        signals_(*global<Signals>(args.signals)),
        total_(slices_sent(args.shape, args.ranks)) {
    // Until now the slots belonged to an earlier launch, perhaps with another neighbour.
    if (total_ > 0 && minds_room()) grant_room();
  }

  // Waits for a slice to read and a slot to write, as asked. Returns false if aborted.
  __device__ __forceinline__ bool acquire(bool receives, bool sends) {
    bool ready = true;
    if (receives && minds_data()) {
      ready = await(own_.filled[blockIdx.x].stamp, args_.epoch + received_ + 1, signals_);
    }
    if (sends && minds_room() && ready) {
      ready = await(own_.room[args_.next_node_rank][blockIdx.x], args_.epoch + sent_ + 1, signals_);
    }
    return __syncthreads_and(ready) != 0;
  }

  __device__ const Pack* inbox() const { return slot(own_, received_); }
  __device__ Pack* outbox() const { return slot(next_, sent_); }

  __device__ __forceinline__ void release(bool received, bool sent) {
    __syncthreads();
    received_ += received ? 1 : 0;
    sent_ += sent ? 1 : 0;
    if (sent && minds_data()) publish(next_.filled[blockIdx.x].stamp, args_.epoch + sent_);
    // Room that the sender won't wait for is not granted: its workspace may be gone by then.
    if (received && minds_room() && received_ + kSlotsPerBlock <= total_) grant_room();
  }

  __device__ void close() { finish(own_.finished_blocks, signals_, args_.epoch); }

 private:
  // Two threads in different warps, so that the two waits overlap.
  __device__ static bool minds_data() { return threadIdx.x == 0; }
  __device__ static bool minds_room() { return threadIdx.x == blockDim.x - 1; }

  __device__ static Pack* slot(Workspace& workspace, std::uint64_t slice) {
    return reinterpret_cast<Pack*>(workspace.slots[blockIdx.x][slice % kSlotsPerBlock]);
  }

  __device__ void grant_room() {
    publish(previous_.room[args_.own_node_rank][blockIdx.x],
            args_.epoch + received_ + kSlotsPerBlock);
  }

  const RingArgs& args_;
  Workspace& own_;
  Workspace& next_;
  Workspace& previous_;
  Signals& signals_;
  std::uint64_t total_;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
};

// A chunk gathers one rank's input at each of hops 0 to ranks-1, and is complete from then on.
__device__ __forceinline__ bool pass_on(const RingArgs& args, Channel& channel, unsigned hop,
                                        std::uint64_t offset) {
  const bool receives = hop > 0;
  const bool sends = hop < 2 * args.ranks - 2;
  if (!channel.acquire(receives, sends)) return false;
  if (offset < args.bytes) {
    const std::uint64_t left = args.bytes - offset;
    const Transfer transfer{
        .input = hop < args.ranks ? global<unsigned char>(args.send) + offset : nullptr,
        .inbox = receives ? channel.inbox() : nullptr,
        .output = hop >= args.ranks - 1 ? global<unsigned char>(args.recv) + offset : nullptr,
        .outbox = sends ? channel.outbox() : nullptr,
        .reduction = args.reduction};
    transfer.run(left < args.shape.slice_bytes ? static_cast<unsigned>(left)
                                               : args.shape.slice_bytes);
  }
  channel.release(receives, sends);
  return true;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kMaxThreads)
    pmpiaccel_ring(const __grid_constant__ RingArgs args) {
  const RingShape& shape = args.shape;
  Channel channel(args);
  for (std::uint64_t round = 0; round < shape.rounds; ++round) {
    const std::uint64_t first_chunk = (round * gridDim.x + blockIdx.x) * args.ranks;
    for (unsigned hop = 0; hop < 2 * args.ranks - 1; ++hop) {
      const std::uint64_t chunk = first_chunk + (args.position + 2 * args.ranks - hop) % args.ranks;
      for (unsigned slice = 0; slice < shape.slices_per_chunk; ++slice) {
        const std::uint64_t offset = (chunk * shape.slices_per_chunk + slice) * shape.slice_bytes;
        if (!pass_on(args, channel, hop, offset)) return;
      }
    }
  }
  channel.close();
}

}  // namespace pmpiaccel::kernels
