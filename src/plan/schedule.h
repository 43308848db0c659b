// What one rank does for a call, as data. The executor takes the steps in order, and at the end
// waits for whatever they have left running.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "plan/call.h"

namespace pmpiaccel::plan {

enum class Role : std::uint8_t {
  send,  // the application's buffers
  recv,
  staging,  // host memory of the schedule's own
  window,   // host memory that the other ranks of the node can reach
  scratch,  // device memory
};

constexpr std::int64_t kWindowBytes = 4 << 20;

struct Place {
  Role role;
  std::int64_t offset;

  Place operator+(std::int64_t bytes) const { return {role, offset + bytes}; }
  bool operator==(const Place&) const = default;
};

struct Region {
  Place place;
  std::int64_t bytes;
};

// Work on one queue runs in order; the queues run beside each other and beside the host.
enum class Queue : std::uint8_t {
  outbound,  // out of the send buffer
  inbound,   // into the receive buffer
  device,    // kernels, NCCL and the copies that they depend on
};
constexpr std::size_t kQueues = 3;

// Between two places in host memory, it is made at once.
struct Copy {
  Queue queue;
  Place to;
  Place from;
  std::int64_t bytes;
  std::int64_t rows = 1;
  std::int64_t to_pitch = 0;
  std::int64_t from_pitch = 0;
};

// Marks the queue's work so far.
struct Mark {
  Queue queue;
};

// Waits for the queue's oldest mark that has not been waited for.
struct Await {
  Queue queue;
};

// Waits for all ranks to reach their next Barrier.
struct Barrier {};

// From the leader, to the ranks that have lent it their buffers and are waiting to hear.
struct ReturnBuffers {};

// Lets this rank's next call have the window, the scratch and the device queue.
struct EndTurn {};

// The steps from here to the next heading are complete when the following step starts.

// Reduces these bytes of all ranks' windows in rank order, and leaves the result in each.
struct CombineWindows {
  std::int64_t offset;
  std::int64_t bytes;
};

struct SwapWindows {
  int peer;
  std::int64_t own_offset;
  std::int64_t peer_offset;
  std::int64_t bytes;
};

// Reduces one piece for each rank in their order, and leaves the result in the last.
struct FoldPieces {
  Region first;
};

// One kernel reduces these bytes of every rank's send buffer, or scratch, into every rank's receive
// buffer, or scratch.
struct SharedReduce {
  Region from;
};

// One kernel moves every block of every rank.
struct SharedExchange {};

// One kernel swaps piece j of rank i's scratch with piece i of rank j's.
struct SharedTranspose {
  std::int64_t offset;
  std::int64_t pitch;
  std::int64_t bytes;
};

// In place if the two places are the same.
struct MpiAllreduce {
  Place to;
  Place from;
  std::int64_t count;
};

// For blocking calls only.
struct MpiAllgather {
  Place to;
  Region from;
};

struct MpiAlltoallv {
  struct Side {
    Place place;
    std::vector<Block> blocks;
    bool packed;  // the blocks count bytes, and not the application's elements
  };
  Side to;
  Side from;  // the same as `to` in place
};

// The rest go into the device queue, and wait there for peers.

struct DeviceAllreduce {
  Route route;
  Place to;
  Place from;
  std::int64_t bytes;
};

// With a region for each rank. NCCL leaves the rank's own out.
struct DeviceExchange {
  Route route;
  std::vector<Region> sends;
  std::vector<Region> receives;
  std::int64_t largest;  // between any two ranks
};

using Step =
    std::variant<Copy, Mark, Await, Barrier, ReturnBuffers, EndTurn, CombineWindows, SwapWindows,
                 FoldPieces, SharedReduce, SharedExchange, SharedTranspose, MpiAllreduce,
                 MpiAllgather, MpiAlltoallv, DeviceAllreduce, DeviceExchange>;

struct Schedule {
  std::vector<Step> steps;
  std::int64_t staging_bytes = 0;
};

}  // namespace pmpiaccel::plan
