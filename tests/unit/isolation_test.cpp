// Who can open the shared segment, and how reports and tuning files are replaced.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/output_file.h"
#include "exec/shared_file.h"
#include "folder.h"

namespace pmpiaccel {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kNobody = 65534;

std::string rest_of(const std::ifstream& file) {
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string text_of(const std::string& path) { return rest_of(std::ifstream(path)); }

struct stat status_of(const std::string& path) {
  struct stat status{};
  cr_assert_eq(stat(path.c_str(), &status), 0, "%s", path.c_str());
  return status;
}

mode_t mode_of(const std::string& path) { return status_of(path).st_mode & ALLPERMS; }

struct OldFile : Folder {
  OldFile() { std::ofstream(file) << "the old text"; }
  std::ptrdiff_t entries() const { return std::distance(fs::directory_iterator(path), {}); }

  std::string file = path + "/file";
};

// Permissions don't bind root.
struct OrdinaryUser {
  OrdinaryUser() {
    if (getuid() == 0 && seteuid(kNobody) != 0) cr_skip_test("this root can't become another user");
  }
  OrdinaryUser(const OrdinaryUser&) = delete;
  ~OrdinaryUser() { std::ignore = seteuid(getuid()); }
};

template <class Work>
std::string error_of(Work work) try {
  work();
  return "";
} catch (const Error& error) {
  return error.what();
}

void expect_refusal(const std::string& path, const std::string& cause) {
  const std::string wanted = "can't write \"" + path + "\": " + cause;
  for (const std::string& message :
       {error_of([&] { check_writable(path); }), error_of([&] { replace_file(path, "new"); })}) {
    cr_expect(message == wanted, "%s, and not %s", message.c_str(), wanted.c_str());
  }
}

void check_and_replace(const std::string& path, const std::string& text) {
  check_writable(path);
  replace_file(path, text);
}

// The error that a new process gets when it joins as a rank does, or 0.
int error_of_joining(const exec::SharedFile::Key& key, uid_t user) {
  const pid_t child = fork();
  if (child == 0) {
    if (setuid(user) != 0) _exit(EINVAL);
    try {
      const exec::SharedFile joined(key);
    } catch (const std::system_error& error) {
      _exit(error.code().value());
    }
    _exit(0);
  }
  int status = 0;
  cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

}  // namespace

Test(segment, opens_for_its_own_user_only) {
  umask(0);
  const exec::SharedFile segment(4096);
  const std::string path = "/proc/self/fd/" + std::to_string(segment.key().descriptor);
  cr_expect_eq(mode_of(path), 0600);
  cr_expect_eq(status_of(path).st_nlink, 0, "it has a name");
  cr_expect_eq(fcntl(segment.key().descriptor, F_GETFD), FD_CLOEXEC);
  cr_expect_eq(error_of_joining(segment.key(), getuid()), 0);
  if (getuid() == 0) cr_expect_eq(error_of_joining(segment.key(), kNobody), EACCES);
}

// As when a rank in another PID namespace finds some other job's process under that number.
Test(segment, is_not_mistaken_for_another) {
  const exec::SharedFile ours(4096);
  const exec::SharedFile other(4096);
  exec::SharedFile::Key key = ours.key();
  key.descriptor = other.key().descriptor;
  cr_expect_eq(error_of_joining(key, getuid()), ESRCH);
}

Test(output_file, the_check_changes_nothing) {
  const OldFile old;
  check_writable(old.file);
  check_writable(old.path + "/new");
  cr_expect(text_of(old.file) == "the old text" && old.entries() == 1);
}

Test(output_file, a_reader_keeps_the_whole_old_text) {
  const OldFile old;
  const std::ifstream reader(old.file);
  check_and_replace(old.file, "new");
  cr_expect(rest_of(reader) == "the old text" && text_of(old.file) == "new" && old.entries() == 1);
}

Test(output_file, a_write_that_fails_half_way_leaves_the_old_text) {
  const OldFile old;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = error_of([&] { replace_file(old.file, std::string(200, 'x')); });
  setrlimit(RLIMIT_FSIZE, &before);
  cr_expect(message.ends_with("File too large"), "%s", message.c_str());
  cr_expect(text_of(old.file) == "the old text" && old.entries() == 1);
}

Test(output_file, permissions_and_owner_stay) {
  const OldFile old;
  umask(027);
  check_and_replace(old.path + "/new", "new");
  cr_expect_eq(mode_of(old.path + "/new"), 0640);

  chmod(old.file.c_str(), 0606);
  std::ignore = chown(old.file.c_str(), kNobody, kNobody);  // works for root
  const struct stat before = status_of(old.file);
  check_and_replace(old.file, "new");
  const struct stat after = status_of(old.file);
  cr_expect(mode_of(old.file) == 0606 && after.st_uid == before.st_uid &&
            after.st_gid == before.st_gid && after.st_ino != before.st_ino);
}

Test(output_file, a_chain_of_links_stays) {
  const Folder folder;
  fs::create_directory(folder.path + "/inner");
  fs::create_symlink("inner/second", folder.path + "/first");
  fs::create_symlink("../file", folder.path + "/inner/second");
  for (const char* text : {"to no file yet", "to a file"}) {
    check_and_replace(folder.path + "/first", text);
    cr_expect(text_of(folder.path + "/file") == text);
    cr_expect(fs::is_symlink(folder.path + "/first") &&
              fs::is_symlink(folder.path + "/inner/second"));
  }
}

Test(output_file, a_pipe_is_written_and_not_replaced, .timeout = 60) {
  const Folder folder;
  const std::string pipe = folder.path + "/pipe";
  cr_assert_eq(mkfifo(pipe.c_str(), 0600), 0);
  check_writable(pipe);  // with no reader yet
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  replace_file(pipe, "new");
  std::string got(3, ' ');
  cr_expect(read(reader, got.data(), got.size()) == 3 && got == "new" && fs::is_fifo(pipe));
}

Test(output_file, standard_output_keeps_its_order_when_it_is_a_file) {
  const OldFile old;
  cr_assert_not_null(std::freopen(old.file.c_str(), "w", stdout));
  std::fputs("before ", stdout);
  std::fflush(stdout);
  check_and_replace("/dev/stdout", "report");
  std::fputs(" after", stdout);
  std::fflush(stdout);
  cr_expect(text_of(old.file) == "before report after");
}

Test(output_file, a_file_in_a_closed_folder_is_written_in_place) {
  const OrdinaryUser user;
  const OldFile old;
  chmod(old.path.c_str(), 0500);
  check_and_replace(old.file, "new");
  cr_expect(text_of(old.file) == "new");
  expect_refusal(old.path + "/new", "Permission denied");
  chmod(old.path.c_str(), 0700);
}

Test(output_file, each_refusal_names_its_cause) {
  const OrdinaryUser user;
  const OldFile old;
  expect_refusal(old.path, "Is a directory");
  expect_refusal(old.path + "/missing/file", "No such file or directory");
  expect_refusal(old.path + "/missing/", "No such file or directory");
  expect_refusal(old.file + "/file", "Not a directory");
  expect_refusal(old.path + '/' + std::string(300, 'x'), "File name too long");
  expect_refusal("/dev/fd/" + std::to_string(open(old.file.c_str(), O_RDONLY)),
                 "Bad file descriptor");
  fs::create_symlink("loop", old.path + "/loop");
  expect_refusal(old.path + "/loop", "Too many levels of symbolic links");
  chmod(old.file.c_str(), 0400);
  expect_refusal(old.file, "Permission denied");
  cr_expect(text_of(old.file) == "the old text" && old.entries() == 2);
}

}  // namespace pmpiaccel
