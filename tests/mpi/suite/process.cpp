#include "suite/process.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "tally.h"

namespace mpitest {
namespace {

namespace fs = std::filesystem;

// What timeout(1) gives if it had to end the command, politely or not.
constexpr int kTimedOut = 124;
constexpr int kKilled = 128 + SIGKILL;

fs::path make_folder() {
  std::string name = fs::temp_directory_path() / "mpi-suite-XXXXXX";
  cr_assert_not_null(mkdtemp(name.data()));
  return name;
}

int run_in(const fs::path& folder, Words command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "out", O_WRONLY | O_CREAT, S_IRWXU);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "err", O_WRONLY | O_CREAT, S_IRWXU);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  cr_assert_eq(error, 0, "can't run %s", arguments[0]);
  int status = 0;
  cr_assert_eq(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

std::string built(const std::string& path) {
  return (fs::read_symlink("/proc/self/exe").parent_path() / "../.." / path).lexically_normal();
}

Process::Process(const Words& variables, const Words& command, int seconds)
    : folder_(make_folder()) {
  Words whole{"timeout", "--foreground", "--kill-after=10", text(seconds), "env"};
  whole.insert(whole.end(), variables.begin(), variables.end());
  whole.insert(whole.end(), command.begin(), command.end());
  status = run_in(folder_, whole);
  out = file("out");
  err = file("err");

  for (const std::string& word : whole) {
    story_ += word.find(' ') == std::string::npos ? word + ' ' : text('\'', word, "' ");
  }
  constexpr std::size_t kMostShown = 3000;
  story_ += text('\n', timed_out() ? "ran out of time, status " : "ended with status ", status,
                 '\n', err.substr(0, kMostShown), out.substr(0, kMostShown));
}

Process::~Process() { fs::remove_all(folder_); }

std::string Process::file(const std::string& name) const {
  return text(std::ifstream(folder_ / name).rdbuf());
}

bool Process::has_file(const std::string& name) const { return fs::exists(folder_ / name); }

bool Process::timed_out() const { return status == kTimedOut || status == kKilled; }

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

int lines_with(const std::string& text, const Words& parts) {
  return static_cast<int>(std::ranges::count_if(lines_of(text), [&](const std::string& line) {
    return std::ranges::all_of(
        parts, [&](const std::string& part) { return line.find(part) != std::string::npos; });
  }));
}

}  // namespace mpitest
