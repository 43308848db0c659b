#include "tools/bench/data.h"

#include <fmt/format.h>

#include <bit>
#include <limits>

namespace bench {
namespace {

// The output function of the SplitMix64 generator.
std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// One block's elements from any rank. They are whole numbers, as wide as they can be while their
// sum over all ranks is exact in a float, so every order of summation has the same answer.
class BlockData {
 public:
  BlockData(const Shape& shape, std::uint64_t serial, int target)
      : key_(scramble(scramble(serial + 1) + target)),
        shift_(64 - std::numeric_limits<float>::digits +
               static_cast<int>(std::bit_width(static_cast<unsigned>(shape.ranks)))) {}

  // The sum of element `index` over the ranks from `first` up to `end`.
  int sum(int first, int end, int index) const {
    const std::uint64_t bits = scramble(key_ + index);
    int total = 0;
    for (int source = first; source < end; ++source)
      total += static_cast<int>(bits * (kStep * (source + 1) | 1) >> shift_);
    return total;
  }

 private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  std::uint64_t key_;
  int shift_;
};

template <typename T>
void fill(const Shape& shape, std::uint64_t serial, T* send) {
  for (int target = 0; target < std::ssize(shape.send.counts); ++target) {
    const BlockData data(shape, serial, target);
    T* block = send + shape.send.offsets[target];
    const int count = shape.send.counts[target];
    for (int index = 0; index < count; ++index)
      block[index] = static_cast<T>(data.sum(shape.rank, shape.rank + 1, index));
  }
}

template <typename T>
std::optional<std::string> find_wrong(const Shape& shape, std::uint64_t serial, const T* receive) {
  const bool reduces = is_reduction(shape.call);
  const BlockData data(shape, serial, reduces ? 0 : shape.rank);
  for (int source = 0; source < std::ssize(shape.receive.counts); ++source) {
    const int offset = shape.receive.offsets[source];
    const int end = reduces ? shape.ranks : source + 1;
    for (int index = 0; index < shape.receive.counts[source]; ++index) {
      const int expected = data.sum(source, end, index);
      if (receive[offset + index] != static_cast<T>(expected))
        return fmt::format("element {} on rank {} is {}, not {}", offset + index, shape.rank,
                           receive[offset + index], expected);
    }
  }
  return std::nullopt;
}

}  // namespace

void fill_input(const Shape& shape, std::uint64_t serial, std::byte* send) {
  with_type_of(shape.element,
               [&]<typename T>(T) { fill(shape, serial, reinterpret_cast<T*>(send)); });
}

std::optional<std::string> find_wrong_result(const Shape& shape, std::uint64_t serial,
                                             const std::byte* receive) {
  return with_type_of(shape.element, [&]<typename T>(T) {
    return find_wrong(shape, serial, reinterpret_cast<const T*>(receive));
  });
}

}  // namespace bench
