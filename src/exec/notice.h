// Tells the ranks of a node, through shared memory, that something has gone wrong and what.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "base/error.h"

namespace pmpiaccel::exec {

// A failure in the middle of a call that this rank was only told of.
class RelayedFailure : public Error {
 public:
  using Error::Error;
};

// Starts out as zeroed memory.
class Notice {
 public:
  bool posted() const { return posted_.load(std::memory_order_acquire); }

  // The first text stands, since later failures tend to follow from it.
  void post(std::string_view text) noexcept {
    if (!taken_.exchange(true)) length_ = text.copy(text_, sizeof text_);
    posted_ = true;
  }

  std::string text() const {
    const std::size_t length = length_;
    return length > 0 ? std::string(text_, length) : "a rank on this node has failed";
  }

 private:
  std::atomic<bool> posted_;
  std::atomic<bool> taken_;
  std::atomic<std::size_t> length_;
  char text_[496];
};

}  // namespace pmpiaccel::exec
