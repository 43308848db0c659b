// Every PMPIACCEL_ variable is read here, once.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/names.h"

namespace pmpiaccel {

enum class Order { default_stream, device, none };

struct Settings {
  bool enable{};
  std::array<std::optional<Route>, kCollectiveNames.size()> forced_routes;
  bool strict{};
  bool reproducible{};
  bool verify{};
  std::optional<std::chrono::milliseconds> timeout;
  std::int64_t scratch_bytes{};
  std::int64_t segment_bytes{};
  std::optional<bool> thread_multiple;           // empty to go by the launcher's variables
  std::optional<std::int64_t> map_budget_bytes;  // empty for a share of the GPU
  Order order{};
  LogLevel log{};
  std::string report;  // empty, kReportToStderr or a path
  std::string tuning;  // empty or a path
};

constexpr std::string_view kReportToStderr = "stderr";

struct Setting {
  std::string_view name;
  std::string_view value_name;  // empty for a switch
  std::string_view default_value;
  // Ranks that differed in this setting would wait for each other for ever.
  bool job_wide;
  std::string_view help;
  std::string_view page;  // of the manual, that says more
  // Throws Error, with the choices as its message.
  void (*read)(std::string_view value, Settings& into);
};

std::span<const Setting> setting_table();

struct SettingsReading {
  Settings settings;
  std::map<std::string_view, std::string> given;  // the values that aren't defaults, by name
  std::string error;                              // about the first value that makes no sense
  std::vector<std::string> warnings;
};

// `environment` is a null-terminated array of NAME=value.
SettingsReading read_settings(const char* const* environment);

// Equal on two ranks if their job-wide settings mean the same.
std::uint64_t job_wide_fingerprint(const Settings& settings);

}  // namespace pmpiaccel
