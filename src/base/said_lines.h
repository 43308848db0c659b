// The lines that the ranks of a node have logged, in their shared memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/function_ref.h"

namespace pmpiaccel {

// Starts out as zeroed memory.
class SaidLines {
 public:
  static constexpr std::size_t kCapacity = 1024;
  // How often one rank has had each line.
  using Counts = std::array<std::atomic<std::uint32_t>, kCapacity>;

  // Calls `say`, unless another rank has lately said the text as often as this one has had it. In
  // that case it waits until the line is out, since this rank may be about to end the job.
  void say_once(std::string_view text, Counts& own, FunctionRef<void()> say);

 private:
  struct Line {
    std::atomic<std::uint64_t> hash;
    std::atomic<std::uint32_t> claimed;
    std::atomic<std::uint32_t> said;
    std::atomic<std::int64_t> last_said;  // in seconds of the steady clock
  };

  // Null if there is no room.
  Line* find(std::string_view text);

  std::array<Line, kCapacity> lines_;
};

}  // namespace pmpiaccel
