// Lines on stderr. What several ranks would say alike is said once, except at the debug level.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace pmpiaccel {

enum class LogLevel { error, warn, info, debug };
constexpr std::string_view kLogLevelNames[] = {"error", "warn", "info", "debug"};

void configure_log(LogLevel level, int rank);
bool logs(LogLevel level);
void write_log(LogLevel level, std::string text);
void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!logs(level)) return;
  // fmt 9 has only the conversion, and fmt 12 deprecates it.
#if FMT_VERSION < 100000
  const fmt::string_view text = format;
#else
  const fmt::string_view text = format.get();
#endif
  write_log(level, text, fmt::make_format_args(arguments...));
}

// Ends the process, for a cause that all ranks are likely to have, before they can compare notes.
[[noreturn]] void stop_before_mpi(std::string_view text);

struct LogLine {
  LogLevel level;
  std::string text;
};

// Between these two, warnings and information are kept back, for the ranks to compare.
void hold_log();
std::vector<LogLine> release_log();

// The node's record, or null.
class SaidLines;
void share_log(SaidLines* said);
// For a job that no one record covers: rank 0 then gets a start with the first error.
void note_split_log();

}  // namespace pmpiaccel
