#pragma once

#include <cstddef>
#include <memory>

namespace pmpiaccel {

// Zeroed pages that take no memory until they are touched.
class Mapping {
 public:
  Mapping() = default;
  // Private memory. Both throw std::system_error.
  explicit Mapping(std::size_t bytes);
  // A file, shared with the other processes that map it.
  Mapping(int descriptor, std::size_t bytes);

  std::byte* data() const { return pages_.get(); }
  std::size_t size() const { return pages_ ? pages_.get_deleter().bytes : 0; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* pages) const;
  };
  std::unique_ptr<std::byte, Unmap> pages_;
};

}  // namespace pmpiaccel
