// What one rank does for a call, as data. The executor takes the steps in order, and at the end
// waits for whatever they have left running.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plan/call.h"

namespace pmpiaccel::plan {

enum class Role : std::uint8_t {
  send,  // the application's buffers
  recv,
  staging,  // host memory of the schedule's own
  window,   // host memory that the other ranks of the node can reach
  scratch,  // device memory that peers can reach
  spare,    // device memory that only the device queue uses
};

constexpr std::int64_t kWindowBytes = 4 << 20;
constexpr std::int64_t kSpareBytes = 4 << 20;

struct Place {
  Role role;
  std::int64_t offset;

  Place operator+(std::int64_t bytes) const { return {role, offset + bytes}; }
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
constexpr Queue kAllQueues[] = {Queue::outbound, Queue::inbound, Queue::device};
constexpr std::size_t kQueues = std::size(kAllQueues);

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

// Waits for all ranks on the node to reach their next Barrier.
struct Barrier {};

// The leader waits for its kernel, and tells the ranks that have lent it their buffers.
struct ReturnBuffers {};

// Lets this rank's next call have the window, the scratch and the device queue.
struct EndTurn {};

// Start one of the MPI's messages, in host memory. Those between two ranks match in order.
struct Send {
  int peer;
  Region from;
};
struct Receive {
  int peer;
  Region to;
};
// Waits for this many of the oldest messages that have not been waited for.
struct AwaitMessages {
  std::size_t count;
};

// Combines the operand into `to`: at once in host memory, and otherwise in the device queue.
struct Accumulate {
  Place to;
  Place operand;
  std::int64_t bytes;
};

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

// In place, and for blocking calls only.
struct MpiAllreduce {
  Place place;
  std::int64_t count;
};

struct MpiAllgather {
  Place to;
  Region from;
};

// The application's own call, with these in place of its buffers.
struct MpiCall {
  struct StandIn {
    Place origin;
    bool packed;  // its elements have no gaps
  };
  std::optional<StandIn> send;
  std::optional<StandIn> recv;
};

// The rest go into the device queue. These three are kernels that work on the buffers or the
// scratch of the node's ranks, and never wait.

// Reduces one place of the sources, in their order, into one place of each target.
struct SharedReduce {
  RankSet sources;
  Place from;
  RankSet targets;
  Place to;
  std::int64_t bytes;
};

// Reduces each of the call's parts into its rank's buffer, all at once, so no rank may be in place.
struct SharedScatter {};

// Moves the blocks that these ranks send within the node. In place it swaps those of the pairs
// that `swaps` gives them.
struct SharedExchange {
  RankSet senders;
};
// True for one end of each pair, and for each rank about as often.
constexpr bool swaps(int own, int other) {
  return own != other && ((own + other) % 2 == 1) == (own < other);
}

// Swaps piece j of rank i's scratch with piece i of rank j's, for the pairs of these ranks.
struct SharedTranspose {
  RankSet swappers;
  std::int64_t offset;
  std::int64_t pitch;
  std::int64_t bytes;
};

// These three wait for peers.

struct DeviceAllreduce {
  Route route;  // `hierarchical` for NCCL among the GPUs' leaders
  Place to;
  Place from;
  std::int64_t bytes;
};

// `direct`'s has a message for each rank on the node. NCCL's has none that is empty or the rank's
// own.
struct DeviceExchange {
  Route route;
  std::vector<Send> sends;
  std::vector<Receive> receives;
  std::int64_t largest;  // between any two ranks
};

// The most calls in one group, by NCCL's guide.
constexpr int kNcclCallsInAGroup = 2048;

// A reduction to each part's root, or a broadcast from it.
struct NcclRooted {
  struct Part {
    int root;
    Place from;
    Place to;
    std::int64_t bytes;
  };
  bool reduces = false;
  // There is one of the same size for each rank, one after another, so one call can do it all.
  bool even = false;
  std::vector<Part> parts;
};

using Step =
    std::variant<Copy, Mark, Await, Barrier, ReturnBuffers, EndTurn, Send, Receive, AwaitMessages,
                 Accumulate, CombineWindows, SwapWindows, FoldPieces, SharedReduce, SharedScatter,
                 SharedExchange, SharedTranspose, MpiAllreduce, MpiAllgather, MpiCall,
                 DeviceAllreduce, DeviceExchange, NcclRooted>;

struct Schedule {
  std::vector<Step> steps;
  std::int64_t staging_bytes = 0;
  bool sparse = false;  // so little of the staging is touched that it isn't worth pinning
};

}  // namespace pmpiaccel::plan
