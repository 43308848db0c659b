// The input is an environment, with one variable on each line.
#include <fmt/format.h>

#include <sstream>

#include "base/settings.h"
#include "base/sizes.h"
#include "fuzz.h"

namespace pmpiaccel {
namespace {

using Environment = std::vector<std::string>;

SettingsReading read(const Environment& environment) {
  std::vector<const char*> entries(environment.size() + 1);
  std::ranges::transform(environment, entries.begin(), &std::string::c_str);
  return read_settings(entries.data());
}

Environment written(const Settings& settings) {
  constexpr std::string_view kOrders[] = {"default-stream", "device", "none"};
  std::string routes;
  for (std::size_t call = 0; call < kCollectiveNames.size(); ++call) {
    const auto route = settings.forced_routes[call];
    routes += fmt::format("{}={},", kCollectiveNames[call], route ? name_of(*route) : "auto");
  }
  Environment environment;
  const auto add = [&](const char* name, const auto& value) {
    environment.push_back(fmt::format("PMPIACCEL_{}={}", name, value));
  };
  add("ENABLE", settings.enable);
  add("ROUTE", routes);
  add("STRICT", settings.strict);
  add("REPRODUCIBLE", settings.reproducible);
  add("VERIFY", settings.verify);
  add("SCRATCH", write_size(settings.scratch_bytes));
  add("SEGMENT", write_size(settings.segment_bytes));
  add("ORDER", kOrders[index_of(settings.order)]);
  add("LOG", kLogLevelNames[index_of(settings.log)]);
  add("REPORT", settings.report);
  add("TUNING", settings.tuning);
  if (settings.timeout) add("TIMEOUT", fmt::format("{}ms", settings.timeout->count()));
  if (settings.thread_multiple) add("THREAD_MULTIPLE", *settings.thread_multiple);
  if (settings.map_budget_bytes) add("MAP_BUDGET", write_size(*settings.map_budget_bytes));
  return environment;
}

void check_limits(const Settings& settings) {
  using namespace std::chrono_literals;
  REQUIRE(settings.scratch_bytes >= 2 << 20 && settings.scratch_bytes <= 1 << 30);
  REQUIRE(settings.segment_bytes >= 4 << 10 && settings.segment_bytes <= 64 << 20);
  REQUIRE(settings.map_budget_bytes.value_or(0) >= 0);
  REQUIRE(!settings.timeout || (*settings.timeout > 0ms && *settings.timeout <= 1000h));
}

void check_round_trip(const Settings& settings) {
  const SettingsReading again = read(written(settings));
  REQUIRE(again.error.empty() && again.warnings.empty());
  REQUIRE(written(again.settings) == written(settings));
  REQUIRE(job_wide_fingerprint(again.settings) == job_wide_fingerprint(settings));
}

// The variable that the error names is at fault: it gives that error alone, and the others don't.
void check_error(const std::string& error, Environment environment) {
  REQUIRE(is_one_plain_line(error) && contains(error, "; the choices are "));
  const std::string start = error.substr(0, error.find(' ')) + '=';
  const auto is_named = [&](const std::string& entry) { return entry.starts_with(start); };
  Environment alone;
  std::ranges::copy_if(environment, std::back_inserter(alone), is_named);
  std::erase_if(environment, is_named);
  REQUIRE(read(alone).error == error && read(environment).error != error);
}

void check_environment(const std::string& text) {
  Environment environment;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) environment.push_back(line);
  const SettingsReading reading = read(environment);
  for (const std::string& warning : reading.warnings)
    REQUIRE(is_one_plain_line(warning) && contains(warning, "the nearest is PMPIACCEL_"));
  if (!reading.error.empty()) return check_error(reading.error, environment);
  check_limits(reading.settings);
  check_round_trip(reading.settings);
}

}  // namespace
}  // namespace pmpiaccel

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  pmpiaccel::check_environment({data, data + size});
  return 0;
}
