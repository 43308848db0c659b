#pragma once

#include <fmt/core.h>

#include <string_view>

namespace pmpiaccel {

enum class LogLevel { error, warn, info, debug };
constexpr std::string_view kLogLevelNames[] = {"error", "warn", "info", "debug"};

void configure_log(LogLevel level, int rank);
bool logs(LogLevel level);
void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (logs(level)) write_log(level, format, fmt::make_format_args(arguments...));
}

}  // namespace pmpiaccel
