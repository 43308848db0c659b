#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/sizes.h"

namespace pmpiaccel {

// Lays arrays out one after another, each on its own cache lines, in zeroed shared memory. Without
// a base it only measures.
class Carver {
 public:
  static constexpr std::size_t kLine = 64;

  explicit Carver(void* base = nullptr) : base_(reinterpret_cast<std::uintptr_t>(base)) {}

  template <class T>
  std::span<T> take(std::size_t count, std::size_t alignment = kLine) {
    const std::size_t offset = round_up(used_, alignment);
    used_ = offset + count * sizeof(T);
    return {reinterpret_cast<T*>(base_ + offset), count};
  }

  std::size_t used() const { return round_up(used_, kLine); }

 private:
  std::uintptr_t base_;
  std::size_t used_ = 0;
};

}  // namespace pmpiaccel
