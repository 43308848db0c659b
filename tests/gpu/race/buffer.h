// A rank's buffer and what it should hold in the end, with guard bytes round both.
#pragma once

#include "race/node.h"

namespace race {

class Buffer {
 public:
  // Each rank has a filler of its own, so that padding which travels is noticed.
  Buffer(std::size_t bytes, unsigned misalignment, unsigned rank)
      : start_(kPackBytes + misalignment),
        actual_(start_ + bytes + kPackBytes, static_cast<std::byte>(0xC0 + rank)),
        expected_(actual_) {}
  Buffer(Buffer&&) = default;
  // The finished flag makes a buffer the application's again, so this must race with nothing.
  ~Buffer() { std::ranges::fill(actual_, std::byte{}); }

  Address device() const { return address(actual_.data() + start_); }
  std::byte* actual() { return actual_.data() + start_; }
  std::byte* expected() { return expected_.data() + start_; }
  bool right() const { return actual_ == expected_; }

 private:
  std::size_t start_;
  std::vector<std::byte> actual_;
  std::vector<std::byte> expected_;
};

// One rank's two buffers, which in place are one. The input is expected to stay as it was.
class Buffers {
 public:
  // Ranks differ in which buffers are misaligned, so they take different paths through a kernel.
  Buffers(const Call& call, unsigned rank, std::size_t send_bytes, std::size_t recv_bytes)
      : send(send_bytes, rank % 2 == 0 ? call.misalignment : 0, rank),
        separate_(call.in_place ? 0 : recv_bytes, rank % 4 < 2 ? call.misalignment : 0, rank),
        in_place_(call.in_place) {}

  Buffer& recv() { return in_place_ ? send : separate_; }
  bool right() const { return send.right() && separate_.right(); }

  Buffer send;

 private:
  Buffer separate_;
  bool in_place_;
};

// The data, which any rank can work out for any other.
inline std::uint32_t datum(const Call& call, unsigned stream, std::size_t index) {
  const std::uint64_t mixed =
      (call.epoch * 64 + stream + (index << 40) + index) * 0x9E3779B97F4A7C15;
  return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 32;
}

}  // namespace race
