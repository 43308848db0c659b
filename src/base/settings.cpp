#include "base/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <sstream>

#include "base/error.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "base/text.h"

namespace pmpiaccel {
namespace {

constexpr std::string_view kPrefix = "PMPIACCEL_";

std::size_t choose(std::span<const std::string_view> names, std::string_view text) {
  if (const auto index = find_name(names, text)) return *index;
  throw Error(fmt::format("{}", fmt::join(names, ", ")));
}

bool read_switch(std::string_view text) {
  constexpr std::string_view kOffThenOn[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
  return choose(kOffThenOn, text) % 2 == 1;
}

[[noreturn]] void refuse_routes() {
  throw Error(fmt::format(
      "auto, {}, or a list such as allreduce=ring,alltoallv=nccl that names each of these at most "
      "once: {}",
      fmt::join(kRouteNames, ", "), fmt::join(kCollectiveNames, ", ")));
}

std::optional<Route> read_route(std::string_view text) {
  if (const auto index = find_name(kRouteNames, text)) return static_cast<Route>(*index);
  if (folded(text) != "auto") refuse_routes();
  return std::nullopt;
}

void read_routes(std::string_view text, Settings& into) {
  if (text.find('=') == std::string_view::npos) {
    into.forced_routes.fill(read_route(text));
    return;
  }
  std::istringstream items{std::string(text)};
  std::array<bool, kCollectiveNames.size()> named{};
  for (std::string item; std::getline(items, item, ',');) {
    if (trimmed(item).empty()) continue;
    const std::size_t equals = item.find('=');
    const auto collective = find_name(kCollectiveNames, item.substr(0, equals));
    if (equals == std::string_view::npos || !collective || named[*collective]) refuse_routes();
    named[*collective] = true;
    into.forced_routes[*collective] = read_route(item.substr(equals + 1));
  }
}

void read_scratch(std::string_view text, Settings& into) {
  constexpr std::int64_t kUnit = 2 << 20;
  const std::int64_t bytes = read_size(folded(text)).value_or(0);
  if (bytes < kUnit || bytes > 1 << 30) throw Error("sizes from 2M to 1G");
  into.scratch_bytes = bytes / kUnit * kUnit;
}

void read_segment(std::string_view text, Settings& into) {
  constexpr std::int64_t kUnit = 1 << 10;
  const std::int64_t bytes = read_size(folded(text)).value_or(0);
  if (bytes < 4 * kUnit || bytes > 64 << 20) throw Error("sizes from 4K to 64M");
  into.segment_bytes = bytes / kUnit * kUnit;
}

void read_thread_multiple(std::string_view text, Settings& into) try {
  into.thread_multiple = folded(text) == "auto" ? std::nullopt : std::optional(read_switch(text));
} catch (const Error& choices) {
  throw Error(fmt::format("auto, {}", choices.what()));
}

void read_map_budget(std::string_view text, Settings& into) {
  into.map_budget_bytes = read_size(folded(text));
  if (!into.map_budget_bytes && folded(text) != "auto")
    throw Error("auto, or a size such as 0 or 4G");
}

void read_timeout(std::string_view text, Settings& into) {
  using namespace std::chrono_literals;
  using Unit = std::pair<std::string_view, std::chrono::milliseconds>;
  constexpr Unit kUnits[] = {{"", 1s},       {"ms", 1ms}, {"s", 1s},     {"sec", 1s},
                             {"second", 1s}, {"m", 1min}, {"min", 1min}, {"minute", 1min},
                             {"h", 1h},      {"hr", 1h},  {"hour", 1h}};
  into.timeout.reset();
  if (folded(text) == "off" || folded(text) == "none") return;
  double number = -1;
  const char* end =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed).ptr;
  std::string name = folded(text.substr(end - text.data()));
  if (name.size() > 2 && name.ends_with('s')) name.pop_back();
  const Unit* unit = std::ranges::find(kUnits, name, &Unit::first);
  const bool in_range = unit != std::end(kUnits) && number >= 0 && number * unit->second <= 1000h;
  if (!in_range) {
    throw Error("off, or a time such as 90, 90s, 5m or 1.5h, up to 1000h");
  }
  if (number > 0)
    into.timeout = std::chrono::ceil<std::chrono::milliseconds>(number * unit->second);
}

constexpr std::string_view kOrderNames[] = {"default-stream", "device", "none"};

constexpr Setting kSettings[] = {
    {"PMPIACCEL_ENABLE", "", "1", true, "0 passes every call straight to the MPI.", "",
     [](std::string_view text, Settings& into) { into.enable = read_switch(text); }},
    {"PMPIACCEL_ROUTE", "ROUTE", "auto", true,
     "The route to take wherever it can serve, or a list such as allreduce=ring,alltoallv=nccl.",
     "settings.md#forcing-a-route", read_routes},
    {"PMPIACCEL_STRICT", "", "0", true,
     "Makes it an error when that route can't serve a call on GPU buffers.",
     "settings.md#forcing-a-route",
     [](std::string_view text, Settings& into) { into.strict = read_switch(text); }},
    {"PMPIACCEL_REPRODUCIBLE", "", "0", true,
     "Makes floating-point results independent of size and placement.",
     "semantics.md#reproducible-results",
     [](std::string_view text, Settings& into) { into.reproducible = read_switch(text); }},
    {"PMPIACCEL_VERIFY", "", "0", true,
     "Checks each call: that the ranks agree, that buffers fit their allocations, and the result.",
     "reliability.md#verifying-a-run",
     [](std::string_view text, Settings& into) { into.verify = read_switch(text); }},
    {"PMPIACCEL_TIMEOUT", "TIME", "off", false,
     "The longest that a collective on GPU buffers may take, such as 90, 90s or 5m.",
     "reliability.md#timeouts", read_timeout},
    {"PMPIACCEL_SCRATCH", "SIZE", "16M", true,
     "Device memory for data in transit, in each context: 2M to 1G, rounded down to a multiple of "
     "2M.",
     "semantics.md#resources", read_scratch},
    {"PMPIACCEL_SEGMENT", "SIZE", "1M", true,
     "The largest message that our routes hand to the MPI: 4K to 64M, rounded down to a multiple "
     "of 1K.",
     "algorithms.md", read_segment},
    {"PMPIACCEL_THREAD_MULTIPLE", "auto|0|1", "auto", false,
     "Whether to ask the MPI for that thread level, which nonblocking calls need for a GPU route "
     "across nodes.",
     "semantics.md#threads-and-processes", read_thread_multiple},
    {"PMPIACCEL_TUNING", "FILE", "", false, "A tuning file, whose choices go before those of auto.",
     "tuning.md", [](std::string_view text, Settings& into) { into.tuning = text; }},
    {"PMPIACCEL_MAP_BUDGET", "SIZE", "auto", false,
     "How much of its peers' device memory a process may keep mapped; auto is an eighth of the "
     "GPU's.",
     "semantics.md#resources", read_map_budget},
    {"PMPIACCEL_ORDER", "ORDER", "default-stream", false,
     "Which GPU work a call waits for: default-stream, device or none.",
     "semantics.md#stream-order",
     [](std::string_view text, Settings& into) {
       into.order = static_cast<Order>(choose(kOrderNames, text));
     }},
    {"PMPIACCEL_LOG", "LEVEL", "warn", false,
     "error, warn, info (also the first call of each kind, and why a set-up failed) or debug "
     "(every call).",
     "settings.md#the-log",
     [](std::string_view text, Settings& into) {
       into.log = static_cast<LogLevel>(choose(kLogLevelNames, text));
     }},
    {"PMPIACCEL_REPORT", "FILE", "", true,
     "Where to write the routes that the calls took: stderr for a table, or a file for JSON.",
     "report.md",
     [](std::string_view text, Settings& into) {
       into.report = folded(text) == kReportToStderr ? kReportToStderr : text;
     }},
};

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string_view nearest_name(std::string_view name) {
  const auto distance = [&](const Setting& setting) {
    return edit_distance(folded(name), folded(setting.name));
  };
  return std::ranges::min(kSettings, {}, distance).name;
}

}  // namespace

std::span<const Setting> setting_table() { return kSettings; }

SettingsReading read_settings(const char* const* environment) {
  std::map<std::string_view, std::string> given;
  for (; *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::size_t equals = entry.find('=');
    if (equals == std::string_view::npos) continue;
    if (folded(entry.substr(0, kPrefix.size())) != folded(kPrefix)) continue;
    if (std::string value = trimmed(entry.substr(equals + 1)); !value.empty()) {
      given.emplace(entry.substr(0, equals), std::move(value));
    }
  }

  SettingsReading reading;
  for (const Setting& setting : kSettings) {
    setting.read(setting.default_value, reading.settings);
    const auto entry = given.extract(setting.name);
    if (entry) reading.given.emplace(setting.name, entry.mapped());
    try {
      if (entry) setting.read(entry.mapped(), reading.settings);
    } catch (const Error& choices) {
      if (!reading.error.empty()) continue;
      reading.error = fmt::format("{} is {:?}; the choices are {}", setting.name, entry.mapped(),
                                  choices.what());
    }
  }
  for (const auto& [name, value] : given) {
    reading.warnings.push_back(fmt::format(
        "{:?} is not a setting and is ignored; the nearest is {}", name, nearest_name(name)));
  }
  return reading;
}

std::uint64_t job_wide_fingerprint(const Settings& settings) {
  std::uint64_t fingerprint =
      hash_of(settings.enable, settings.strict, settings.reproducible, settings.verify,
              settings.scratch_bytes, settings.segment_bytes, settings.report.empty());
  for (const auto& route : settings.forced_routes) {
    fingerprint = hash_of(fingerprint, route ? index_of(*route) : kRouteNames.size());
  }
  return fingerprint;
}

}  // namespace pmpiaccel
