// Memory files, and how another process finds one.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <utility>

namespace sim {

// Plain data that lets another process open a descriptor for as long as its owner holds it.
struct FileTicket {
  pid_t process;
  int descriptor;
  dev_t device;
  ino_t inode;
};

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(number_);
  }

  static Descriptor create(const char* name, std::size_t bytes) {
    Descriptor file(memfd_create(name, MFD_CLOEXEC));
    if (ftruncate(file.number_, static_cast<off_t>(bytes)) != 0) return {};
    return file;
  }

  // Invalid if the owner has closed it, also if the number has been reused since.
  static Descriptor redeem(const FileTicket& ticket) {
    const std::string path =
        "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.descriptor);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return {};
    if (status.st_dev != ticket.device || status.st_ino != ticket.inode) return {};
    return Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
  }

  FileTicket ticket() const {
    struct stat status{};
    fstat(number_, &status);
    return {getpid(), number_, status.st_dev, status.st_ino};
  }

  bool valid() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  explicit Descriptor(int number) : number_(number) {}

  int number_ = -1;
};

}  // namespace sim
