#include "base/log.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "base/names.h"

namespace pmpiaccel {
namespace {

LogLevel threshold = LogLevel::warn;
int world_rank = -1;

// An error may end the job, and Hydra then drops what it hasn't read from the pipe.
void wait_until_read() {
  struct stat status{};
  if (fstat(STDERR_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
  constexpr int kMostMilliseconds = 500;
  for (int waited = 0, unread = 0; waited < kMostMilliseconds; ++waited) {
    if (ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void configure_log(LogLevel level, int rank) {
  threshold = level;
  world_rank = rank;
}

bool logs(LogLevel level) { return level <= threshold; }

void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  const std::string who = world_rank < 0 ? "" : fmt::format("[{}]", world_rank);
  // One write for each line, so that the lines of different ranks don't mix.
  const std::string line = fmt::format("pmpiaccel{} {}: {}\n", who, kLogLevelNames[index_of(level)],
                                       fmt::vformat(format, arguments));
  std::fputs(line.c_str(), stderr);
  if (level == LogLevel::error) wait_until_read();
}

}  // namespace pmpiaccel
