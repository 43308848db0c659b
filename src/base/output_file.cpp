#include "base/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <tuple>

#include "base/error.h"

namespace pmpiaccel {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

[[noreturn]] void refuse(std::errc cause) { throw std::system_error(std::make_error_code(cause)); }

class Stream {
 public:
  // Takes over the result of open or dup.
  explicit Stream(int descriptor) : file_(descriptor < 0 ? nullptr : fdopen(descriptor, "w")) {
    check(file_ != nullptr);
  }

  int descriptor() const { return fileno(file_.get()); }
  void write(std::string_view text) const {
    check(std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() &&
          std::fflush(file_.get()) == 0);
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  std::unique_ptr<std::FILE, Close> file_;
};

// What a path leads to. Throws unless that is writable, or doesn't exist.
struct Target {
  explicit Target(const std::string& given) : path(fs::absolute(given)) {
    // Linux follows the links first, and refuses loops and those that it doesn't trust.
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      old = status;
    } else {
      check(errno == ENOENT);
    }
    if (old && S_ISDIR(old->st_mode)) refuse(std::errc::is_a_directory);
    for (std::error_code no_proc; is_symlink(path);
         path = path.parent_path() / read_symlink(path)) {
      if (!equivalent(path.parent_path(), "/proc/self/fd", no_proc)) continue;
      own_descriptor = std::stoi(path.filename());
      if ((fcntl(*own_descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)
        refuse(std::errc::bad_file_descriptor);
      return;
    }
    if (!old) return;
    if (S_ISSOCK(old->st_mode)) refuse(std::errc::no_such_device_or_address);
    if (!S_ISREG(old->st_mode)) path = given;
    // Opening a pipe would wait for its reader, and closing it would send that away.
    check(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
  }

  fs::path path;
  std::optional<struct stat> old;
  std::optional<int> own_descriptor;  // for /dev/stdout and its like
};

// A new file beside the target, which goes again unless it has taken the target's place.
class Replacement {
 public:
  explicit Replacement(const Target& target)
      : target_(target),
        path_(target.path.parent_path() / fmt::format(".pmpiaccel-{:x}", std::random_device()())),
        stream_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     target.old ? S_IRUSR | S_IWUSR : DEFFILEMODE)) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() { std::remove(path_.c_str()); }

  void commit(std::string_view text) const {
    const int descriptor = stream_.descriptor();
    if (const auto& old = target_.old) {
      // Only root can keep the owner, and only a member the group.
      if (fchown(descriptor, old->st_uid, old->st_gid) != 0)
        std::ignore = fchown(descriptor, geteuid(), old->st_gid);
      check(fchmod(descriptor, old->st_mode & ACCESSPERMS) == 0);
    }
    stream_.write(text);
    check(fsync(descriptor) == 0);
    rename(path_, target_.path);
  }

 private:
  const Target& target_;
  fs::path path_;
  Stream stream_;
};

// Returns false if the target can only be written in place.
template <class Use>
bool with_replacement(const Target& target, Use use) {
  if (target.own_descriptor || (target.old && !S_ISREG(target.old->st_mode))) return false;
  try {
    use(Replacement(target));
  } catch (const std::system_error& error) {
    // The folder is closed, sticky or read-only, or the file is mounted there, as in a container.
    const int cause = error.code().value();
    if (target.old && (cause == EACCES || cause == EPERM || cause == EROFS || cause == EBUSY))
      return false;
    throw;
  }
  return true;
}

[[noreturn]] void refuse_path(const std::string& path, const std::system_error& error) {
  throw Error(fmt::format("can't write {:?}: {}", path, error.code().message()));
}

}  // namespace

void check_writable(const std::string& path) try {
  with_replacement(Target(path), [](const Replacement&) {});
} catch (const std::system_error& error) {
  refuse_path(path, error);
}

void replace_file(const std::string& path, std::string_view text) try {
  const Target target(path);
  if (with_replacement(target, [&](const Replacement& file) { file.commit(text); })) return;
  // A copy of the descriptor keeps its place among the program's own output.
  Stream(target.own_descriptor ? fcntl(*target.own_descriptor, F_DUPFD_CLOEXEC, 0)
                               : open(target.path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC))
      .write(text);
} catch (const std::system_error& error) {
  refuse_path(path, error);
}

}  // namespace pmpiaccel
