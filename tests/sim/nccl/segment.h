// The memory that the ranks of a communicator share. It is a memfd, so nothing is left behind.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "descriptor.h"

namespace sim::nccl {

constexpr int kMaxRanks = 128;
constexpr std::size_t kChannelBytes = 256 << 10;

// What both ends of a message must agree on.
struct Envelope {
  static constexpr int kPointToPoint = -1;

  std::uint64_t call_bytes;
  int type = kPointToPoint;
  int op = kPointToPoint;

  bool operator==(const Envelope&) const = default;
};

// Carries one piece at a time from one rank to another.
struct Channel {
  std::atomic<bool> sender_connected;
  std::atomic<bool> receiver_connected;
  std::atomic<bool> full;
  Envelope envelope;
  std::array<unsigned char, kChannelBytes> data;
};

struct Member {
  std::atomic<bool> claimed;
  std::atomic<bool> present;  // Set once the next three are.
  int ranks;
  std::size_t host;
  std::array<char, 16> gpu;
  std::atomic<bool> collectives_connected;
  // How long a chain of stalled GPUs this one heads. It grows without end only in a cycle.
  std::atomic<unsigned> stall_depth;
  std::atomic<std::uint32_t> doorbell;

  void ring();
  // Sleeps until the doorbell differs from `seen`, or for a millisecond.
  void doze(std::uint32_t seen);
};

class Segment {
 public:
  static Descriptor create();

  Segment(const Descriptor& file, int ranks);
  ~Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  Member& member(int rank) const { return static_cast<Member*>(start_)[rank]; }
  Channel& channel(int from, int to) const;

 private:
  int ranks_;
  void* start_;
};

}  // namespace sim::nccl
