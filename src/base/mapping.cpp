#include "base/mapping.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace pmpiaccel {

Mapping::Mapping(std::size_t bytes) : Mapping(-1, bytes) {}

Mapping::Mapping(int descriptor, std::size_t bytes) {
  const int sharing = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, descriptor, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  // A fork must not make pinned pages copy-on-write, and the child has no use for any of these.
  madvise(pages, bytes, MADV_DONTFORK);
  pages_ = {static_cast<std::byte*>(pages), Unmap{bytes}};
}

void Mapping::Unmap::operator()(std::byte* pages) const { munmap(pages, bytes); }

}  // namespace pmpiaccel
