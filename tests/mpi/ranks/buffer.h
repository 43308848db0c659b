// Memory of every kind, between guards.
#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "memory_kinds.h"
#include "ranks/scenario.h"

namespace mpitest {

using Bytes = std::vector<unsigned char>;

// Fills the guards, and whatever a buffer's contents leave out.
constexpr unsigned char kBlank = 0x5C;

// A stretch of a buffer that repeats `period`.
struct Stretch {
  std::int64_t offset;
  std::int64_t bytes;
  Bytes period;
};
using Contents = std::vector<Stretch>;

struct Placement {
  Memory memory = Memory::device;
  int shift = 0;  // bytes past a well aligned address
  int gpu = -1;   // the current one, unless given
};

class Buffer {
 public:
  Buffer(std::int64_t bytes, Placement placement);

  unsigned char* data() const { return allocation_.get() + before_; }
  // Like cudaMemcpy, it may return while the default stream is still copying.
  void store(const Contents& contents);
  // Also checks the guards.
  void expect(const Contents& contents, const std::string& what) const;
  void load(void* to) const;

 private:
  void copy(void* to, const void* from, std::int64_t bytes) const;
  // Calls `visit` with each piece of the allocation, and with what `contents` puts there.
  void for_each_piece(const Contents& contents,
                      const std::function<void(unsigned char*, const Bytes&)>& visit) const;

  Placement placement_;
  std::int64_t before_;
  std::int64_t bytes_;
  std::shared_ptr<unsigned char> allocation_;
};

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const unsigned char*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

// A buffer whose values are spelled out. Fewer values than elements repeat.
template <class T>
class Array {
 public:
  explicit Array(std::int64_t count, const std::vector<T>& values = {}, Placement placement = {})
      : count_(count), buffer_(count * sizeof(T), placement) {
    store(values);
  }

  T* data() const { return reinterpret_cast<T*>(buffer_.data()); }
  void store(const std::vector<T>& values) { buffer_.store(contents(values)); }
  // With no values, that it is still blank.
  void expect(const std::vector<T>& values, const std::string& what = "the result") const {
    buffer_.expect(contents(values), what);
  }
  std::vector<T> load() const {
    std::vector<T> values(count_);
    buffer_.load(values.data());
    return values;
  }

 private:
  Contents contents(const std::vector<T>& values) const {
    if (values.empty()) return {};
    return {{0, count_ * static_cast<std::int64_t>(sizeof(T)), bytes_of(values)}};
  }

  std::int64_t count_;
  Buffer buffer_;
};

// The sum of rank + 1 over the world.
inline int rank_total() { return world_size() * (world_size() + 1) / 2; }

}  // namespace mpitest
