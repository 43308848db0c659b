// One block's queues to and from the blocks with the same index on other ranks.
#pragma once

#include "kernels/flags.cuh"

namespace pmpiaccel::kernels {

__device__ __forceinline__ bool goes_backwards(const Connections& connections, unsigned block) {
  return connections.two_way && block % 2 == 1;
}

// All lanes move in step, and one that has carried all its slices is left out. One thread minds
// each lane's data and, in another warp so that the waits overlap, one minds its room.
class Channel {
 public:
  // `sends(lane)` and `receives(lane)` count this block's slices.
  template <class Sends, class Receives>
  __device__ __forceinline__ Channel(const Launch& launch, const Connections& connections,
                                     unsigned block, Sends sends, Receives receives)
      : launch_(launch),
        connections_(connections),
        lanes_(connections.lane + (goes_backwards(connections, block) ? 1 : 0)),
        block_(block),
        minds_data_(threadIdx.x < connections.lanes),
        lane_(minds_data_ ? threadIdx.x : blockDim.x - 1 - threadIdx.x) {
    if (lane_ >= connections.lanes) return;
    to_send_ = sends(lane_);
    to_receive_ = receives(lane_);
    // Until now the slots belonged to an earlier launch, perhaps with other peers.
    if (!minds_data_ && to_receive_ > 0 && !connections.all_idle) grant_room();
  }

  // Waits for slices to read and for slots to write, as asked. Returns false if aborted.
  __device__ __forceinline__ bool acquire(bool receives, bool sends) {
    const bool waits = minds_data_ ? receives && received_ < to_receive_
                                   : sends && sent_ < to_send_ &&
                                         (!connections_.all_idle || sent_ >= kSlotsPerLane);
    bool ready = true;
    if (waits) {
      Flags& own = *global<Flags>(launch_.workspace);
      Stamp& flag = minds_data_ ? own.filled[block_][lane_].stamp
                                : own.room[lanes_[lane_].out_node_rank][block_];
      ready = await(launch_, flag, connections_.epoch + (minds_data_ ? received_ : sent_) + 1);
    }
    return __syncthreads_and(ready) != 0;
  }

  __device__ __forceinline__ Address inbox(unsigned lane) const {
    return slot(launch_.workspace, lanes_[lane].in, received_);
  }
  __device__ __forceinline__ Address outbox(unsigned lane) const {
    const Flow& flow = lanes_[lane].out;
    return slot(flow.peer, flow, sent_);
  }

  __device__ __forceinline__ void release(bool received, bool sent) {
    __syncthreads();
    received_ += received ? 1 : 0;
    sent_ += sent ? 1 : 0;
    if (minds_data_ && sent && sent_ <= to_send_) {
      publish(global<Flags>(lanes_[lane_].out.peer)->filled[block_][lane_].stamp,
              connections_.epoch + sent_);
    }
    // Room that the sender won't wait for is not granted: its workspace may be gone by then.
    if (!minds_data_ && received && received_ + kSlotsPerLane <= to_receive_) grant_room();
  }

 private:
  __device__ __forceinline__ Address slot(Address workspace, const Flow& flow,
                                          std::uint64_t slice) const {
    return workspace + kScratchOffset + std::uint64_t{block_} * connections_.block_scratch_bytes +
           flow.offset + slice % kSlotsPerLane * flow.slot_bytes;
  }

  __device__ __forceinline__ void grant_room() {
    publish(global<Flags>(lanes_[lane_].in.peer)->room[connections_.node_rank][block_],
            connections_.epoch + received_ + kSlotsPerLane);
  }

  const Launch& launch_;
  const Connections& connections_;
  const Lane* lanes_;
  unsigned block_;
  bool minds_data_;
  unsigned lane_;
  // Zero on a thread that minds no lane.
  std::uint64_t to_send_ = 0;
  std::uint64_t to_receive_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
};

// Splits the block into `crews`, and calls `work(lane, crew)` with each lane in one of them.
template <class Work>
__device__ __forceinline__ void for_each_lane(unsigned lanes, unsigned crews, Work work) {
  unsigned size = blockDim.x / crews;
  if (size > kWarp) size -= size % kWarp;
  const unsigned own = threadIdx.x / size;
  for (unsigned lane = own; own < crews && lane < lanes; lane += crews) {
    work(lane, Crew{threadIdx.x % size, size});
  }
}

// The part of a message that one slice covers.
struct Slice {
  __device__ __forceinline__ Slice(std::uint64_t index, unsigned slice_bytes, std::uint64_t total)
      : offset(index * slice_bytes) {
    if (offset < total) bytes = total - offset < slice_bytes ? total - offset : slice_bytes;
  }

  std::uint64_t offset;
  unsigned bytes = 0;
};

}  // namespace pmpiaccel::kernels
