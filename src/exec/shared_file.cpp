#include "exec/shared_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace pmpiaccel::exec {
namespace {

int checked(int result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int open_peers(const SharedFile::Key& key) {
  const std::string path = fmt::format("/proc/{}/fd/{}", key.process, key.descriptor);
  struct stat status{};
  checked(stat(path.c_str(), &status), path);
  // In another PID namespace, the same path is some other file.
  if (status.st_dev != key.device || status.st_ino != key.inode) {
    throw std::system_error(std::make_error_code(std::errc::no_such_process), path);
  }
  return checked(open(path.c_str(), O_RDWR | O_CLOEXEC), path);
}

}  // namespace

SharedFile::SharedFile(std::size_t bytes)
    : SharedFile(Descriptor{checked(memfd_create("pmpiaccel", MFD_CLOEXEC), "memfd_create")}) {
  checked(fchmod(descriptor_, S_IRUSR | S_IWUSR), "fchmod");
  // Past this limit, ftruncate raises SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw std::system_error(std::make_error_code(std::errc::file_too_large), "ulimit -f");
  }
  checked(ftruncate(descriptor_, static_cast<off_t>(bytes)), "ftruncate");
}

SharedFile::SharedFile(const Key& key) : descriptor_(open_peers(key)) {}

SharedFile::~SharedFile() { close(descriptor_); }

SharedFile::Key SharedFile::key() const {
  struct stat status{};
  checked(fstat(descriptor_, &status), "fstat");
  return {getpid(), descriptor_, status.st_dev, status.st_ino};
}

}  // namespace pmpiaccel::exec
