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
constexpr std::int64_t kScratchBytes = 16 << 20;

struct Place {
  Role role;
  std::int64_t offset;

  Place operator+(std::int64_t bytes) const { return {role, offset + bytes}; }
  bool operator==(const Place&) const = default;
};

// Work on one queue runs in order; the queues run beside each other and beside the host.
enum class Queue : std::uint8_t {
  outbound,  // from the send buffer to the host
  inbound,   // from the host to the receive buffer
  device,    // kernels, NCCL and copies within device memory
};
constexpr std::size_t kQueues = 3;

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

// Reduces these bytes of all ranks' windows in rank order, and leaves the result in each.
struct CombineWindows {
  std::int64_t offset;
  std::int64_t bytes;
};

// Lets this rank's next call have the window, the scratch and the device queue.
struct EndTurn {};

// In place if the two places are the same. Complete when the next step starts.
struct MpiAllreduce {
  Place to;
  Place from;
  std::int64_t count;
};

struct MpiAlltoallv {
  struct Side {
    Place place;
    std::vector<Block> blocks;
    bool packed;  // the blocks count bytes, and not the application's elements
  };
  Side to;
  Side from;  // not used in place
};

struct RingAllreduce {
  Place to;
  Place from;
  std::int64_t bytes;
};

struct NcclAllreduce {
  Place to;
  Place from;
  std::int64_t bytes;
};

// One group of sends and receives.
struct NcclExchange {
  struct Message {
    int peer;
    Place place;
    std::int64_t bytes;
  };
  std::vector<Message> sends;
  std::vector<Message> receives;
};

using Step = std::variant<Copy, Mark, Await, Barrier, CombineWindows, EndTurn, MpiAllreduce,
                          MpiAlltoallv, RingAllreduce, NcclAllreduce, NcclExchange>;

struct Schedule {
  std::vector<Step> steps;
  std::int64_t staging_bytes = 0;
};

}  // namespace pmpiaccel::plan
