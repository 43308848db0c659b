// Memory for the processes of one node. It has no name, so nothing is left behind, other jobs can't
// meet it, and only the same user can open it.
#pragma once

#include <sys/types.h>

#include <cstddef>

#include "base/mapping.h"

namespace pmpiaccel::exec {

// All of this throws std::system_error.
class SharedFile {
 public:
  // Good for as long as the creator's SharedFile exists.
  struct Key {
    pid_t process = 0;
    int descriptor = -1;
    dev_t device = 0;
    ino_t inode = 0;
  };

  explicit SharedFile(std::size_t bytes);
  explicit SharedFile(const Key& key);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  Key key() const;
  Mapping map(std::size_t bytes) const { return {descriptor_, bytes}; }

 private:
  // Delegating to this makes the destructor close the file if a constructor then throws.
  struct Descriptor {
    int number;
  };
  explicit SharedFile(Descriptor descriptor) : descriptor_(descriptor.number) {}

  int descriptor_;
};

}  // namespace pmpiaccel::exec
