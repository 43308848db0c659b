#include "tools/command/tune_survey.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sizes.h"
#include "plan/selector.h"

namespace pmpiaccel::command {
namespace {

// No route gets faster with size. So one that took this many times the best time of a size, on a
// smaller one, is passed over until the others have slowed down to it.
constexpr double kHopeless = 4;
// Below this a second look is cheap, and the first may have been disturbed.
constexpr double kAlwaysAffordableSeconds = 0.01;

using Timed = std::pair<Route, double>;

std::vector<Timed> fastest_first(const std::map<Route, double>& seconds) {
  std::vector<Timed> routes(seconds.begin(), seconds.end());
  std::ranges::sort(routes, {}, [](Timed timed) { return std::pair(timed.second, timed.first); });
  return routes;
}

std::string microseconds(double seconds) { return fmt::format("{:.1f}", seconds * 1e6); }

}  // namespace

Survey::Survey(Collective collective) : collective_(collective) {
  for (std::size_t index = 0; index < kRouteNames.size(); ++index) {
    const auto route = static_cast<Route>(index);
    if (plan::has_route(collective, route)) latest_seconds_[route] = 0;
  }
}

void Survey::add_size(std::int64_t bytes, const std::function<RouteTime(Route)>& time) {
  TimesAtSize size{bytes};
  double best = HUGE_VAL;
  for (const auto& [route, earlier] : fastest_first(latest_seconds_)) {
    if (earlier > std::max(kHopeless * best, kAlwaysAffordableSeconds)) break;
    const RouteTime result = time(route);
    if (result.seconds) {
      size.seconds[route] = latest_seconds_[route] = *result.seconds;
      best = std::min(best, *result.seconds);
    } else {
      refusals_[route] = result.refusal;
    }
  }
  if (size.seconds.empty()) {
    throw Error(fmt::format("no route served {} of {}; staged: {}", name_of(collective_),
                            write_size(bytes), refusals_[Route::staged]));
  }
  times_.push_back(std::move(size));
}

std::string Survey::latest_ranking() const {
  std::vector<std::string> entries;
  for (const auto& [route, seconds] : fastest_first(times_.back().seconds))
    entries.push_back(fmt::format("{} {}", name_of(route), microseconds(seconds)));
  return fmt::format("{}", fmt::join(entries, ", "));
}

std::vector<std::string> Survey::refusals() const {
  std::vector<std::string> lines;
  for (const auto& [route, reason] : refusals_) {
    if (latest_seconds_.at(route) == 0)
      lines.push_back(fmt::format("{} is left out: {}", name_of(route), reason));
  }
  return lines;
}

std::vector<std::string> Survey::table_of_times() const {
  std::vector<std::string> lines{fmt::format("{:>6}", "size")};
  for (const TimesAtSize& size : times_)
    lines.push_back(fmt::format("{:>6}", write_size(size.bytes)));
  for (const auto& [route, latest] : latest_seconds_) {
    if (latest == 0) continue;
    const std::size_t width = std::max<std::size_t>(name_of(route).size(), 9);
    auto line = lines.begin();
    const auto add = [&](std::string_view cell) { *line++ += fmt::format(" {:>{}}", cell, width); };
    add(name_of(route));
    for (const TimesAtSize& size : times_)
      add(size.seconds.contains(route) ? microseconds(size.seconds.at(route)) : "-");
  }
  return lines;
}

}  // namespace pmpiaccel::command
