#include "base/log.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "base/launcher.h"
#include "base/names.h"
#include "base/said_lines.h"

namespace pmpiaccel {
namespace {

LogLevel threshold = LogLevel::warn;
int world_rank = -1;  // until the MPI says
// Only the thread that starts the library holds its lines.
thread_local std::vector<LogLine>* held_lines = nullptr;
std::mutex sharing_mutex;
SaidLines* node_lines = nullptr;
SaidLines::Counts own_counts;
std::atomic<bool> defers_to_first_rank = false;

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

void print(LogLevel level, std::string_view text) {
  const std::optional<int> rank = world_rank >= 0 ? world_rank : launcher::rank();
  // One write for each line, so that the lines of different ranks don't mix.
  const std::string line =
      fmt::format("pmpiaccel{} {}: {}\n", rank ? fmt::format("[{}]", *rank) : "",
                  kLogLevelNames[index_of(level)], text);
  std::fputs(line.c_str(), stderr);
  if (level == LogLevel::error) wait_until_read();
}

}  // namespace

void configure_log(LogLevel level, int rank) {
  threshold = level;
  world_rank = rank;
}

bool logs(LogLevel level) { return level <= threshold; }

void write_log(LogLevel level, std::string text) {
  if (level == LogLevel::debug) return print(level, text);
  if (held_lines != nullptr && level != LogLevel::error)
    return held_lines->push_back({level, std::move(text)});
  if (level == LogLevel::error && defers_to_first_rank) {
    static std::once_flag waited;  // other threads wait too, or they could end the job first
    std::call_once(waited, launcher::let_first_rank_speak);
  }
  const std::scoped_lock lock(sharing_mutex);
  if (node_lines == nullptr) return print(level, text);
  node_lines->say_once(text, own_counts, [&] { print(level, text); });
}

void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  write_log(level, fmt::vformat(format, arguments));
}

void stop_before_mpi(std::string_view text) {
  launcher::say_once_on_node(text, [&] { print(LogLevel::error, text); });
  // The program's exit handlers might call the MPI.
  std::_Exit(EXIT_FAILURE);
}

void hold_log() {
  if (held_lines == nullptr) held_lines = new std::vector<LogLine>;
}

std::vector<LogLine> release_log() {
  const std::unique_ptr<std::vector<LogLine>> lines(std::exchange(held_lines, nullptr));
  return lines ? std::move(*lines) : std::vector<LogLine>();
}

void note_split_log() { defers_to_first_rank = world_rank > 0; }

void share_log(SaidLines* said) {
  const std::scoped_lock lock(sharing_mutex);
  node_lines = said;
}

}  // namespace pmpiaccel
