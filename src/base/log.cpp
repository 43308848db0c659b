#include "base/log.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/names.h"

namespace pmpiaccel {
namespace {

LogLevel threshold = LogLevel::warn;
int world_rank = -1;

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
}

}  // namespace pmpiaccel
