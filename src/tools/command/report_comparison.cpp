// Two jobs side by side.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "tools/command/report_content.h"
#include "tools/command/report_sums.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

constexpr std::array kSides{"first", "second"};
constexpr const char* kByCall = "Time by call";

using Jobs = std::array<const Job*, kSides.size()>;
// Empty for a job that made no such call.
using Pair = std::array<std::optional<Sum>, kSides.size()>;
using Pairs = std::map<std::vector<Value>, Pair>;

Pairs pair_by(const Jobs& jobs, const std::vector<Aspect>& aspects) {
  Pairs pairs;
  for (std::size_t side = 0; side < jobs.size(); ++side) {
    for (const auto& [key, sum] : sum_by(*jobs[side], aspects)) pairs[key][side] = sum;
  }
  return pairs;
}

std::optional<double> per_call(const std::optional<Sum>& sum) {
  return sum ? seconds_per_call(sum->totals) : std::nullopt;
}

Table table_of(std::string name, const std::vector<Aspect>& aspects, const Pairs& pairs) {
  Table table{std::move(name), {}};
  for (const Aspect aspect : aspects) table.columns.push_back(column_of(aspect));
  for (const std::string side : kSides) {
    table.columns.insert(table.columns.end(),
                         {{"routes", side + " route", Unit::name, side},
                          {"calls", "calls", Unit::count, side},
                          {"seconds_per_call", "per call", Unit::seconds, side}});
  }
  table.columns.insert(table.columns.end(), {{"speedup", "speed-up", Unit::ratio},
                                             {"route_changed", "new route", Unit::name}});
  for (const auto& [key, pair] : pairs) {
    std::vector<Value>& row = table.rows.emplace_back(key);
    for (const std::optional<Sum>& sum : pair) {
      if (sum) {
        row.insert(row.end(), {fmt::to_string(fmt::join(sum->routes, "+")), sum->totals.calls,
                               value_of(per_call(sum))});
      } else {
        row.insert(row.end(), 3, Value());
      }
    }
    const auto& [first, second] = pair;
    const bool timed = per_call(first) && per_call(second);
    row.push_back(timed ? value_of(quotient(*per_call(first), *per_call(second))) : Value());
    row.push_back(first && second ? Value(first->routes != second->routes) : Value());
  }
  return table;
}

// For one rank, since the jobs may differ in ranks.
BarPlot plot_calls(const Jobs& jobs, const Pairs& calls, bool detailed) {
  std::multimap<double, std::vector<BarPlot::Bar>, std::greater<>> by_cost;
  for (const auto& [key, pair] : calls) {
    std::vector<BarPlot::Bar> bars;
    double cost = 0;
    for (std::size_t side = 0; side < jobs.size(); ++side) {
      if (!pair[side]) continue;
      const Totals& totals = pair[side]->totals;
      const double ranks = std::max(jobs[side]->report.ranks, 1);
      bars.push_back({fmt::format("{}: {}", kSides[side], label_of({Aspect::call}, key)),
                      stage_seconds(totals, detailed)});
      for (double& seconds : bars.back().seconds) seconds /= ranks;
      cost += totals.seconds / ranks;
    }
    by_cost.emplace(cost, std::move(bars));
  }
  BarPlot plot = stage_plot(kByCall, "mean of a job's ranks", detailed);
  for (const auto& [cost, bars] : by_cost) {
    if (plot.bars.size() < kMostBars) plot.bars.insert(plot.bars.end(), bars.begin(), bars.end());
  }
  return plot;
}

// `sizes` are those of one call.
LinePlot plot_sizes(const std::string& title, const Pairs& sizes) {
  LinePlot plot{title, {{kSides[0], 1, true}, {kSides[1], 0, false}}};
  for (const auto& [key, pair] : sizes) {
    const auto* bytes = std::get_if<std::uint64_t>(&key.back());
    for (std::size_t side = 0; side < pair.size() && bytes != nullptr; ++side) {
      if (const auto seconds = per_call(pair[side]))
        plot.lines[side].points.push_back({*bytes, *seconds});
    }
  }
  return plot;
}

void add_sizes(const Jobs& jobs, Document& document) {
  std::map<Value, Pairs> by_call;
  for (const auto& [key, pair] : pair_by(jobs, {Aspect::call, Aspect::size}))
    by_call[key.front()][{key.back()}] = pair;
  for (const auto& [call, sizes] : by_call) {
    const std::string title = cell_text(call, Unit::name) + " by size";
    document.add(Heading{title});
    if (LinePlot plot = plot_sizes(title, sizes); sizes.size() > 1 && plot.has_points())
      document.add(std::move(plot));
    Table table = table_of("by_size", {Aspect::size}, sizes);
    table.common = {{column_of(Aspect::call).key, call}};
    document.add(std::move(table));
  }
}

}  // namespace

Document compare(const Job& first, const Job& second) {
  const Jobs jobs{&first, &second};
  const bool detailed = is_detailed(first) && is_detailed(second);
  Document document{"comparison", "MPI calls of two jobs"};

  Table overview = job_table({&first, &second});
  overview.columns.insert(overview.columns.begin(), {"job", "job", Unit::name});
  for (std::size_t side = 0; side < jobs.size(); ++side)
    overview.rows[side].emplace(overview.rows[side].begin(), kSides[side]);
  document.add(std::move(overview));
  document.add(Paragraph{fmt::format(
      "The speed-up is the first job's time per call over the second's, so above 1x the second is "
      "faster. Calls are summed over the ranks.{}",
      detailed ? "" : " A report from before release 0.4 has no sizes, so none are compared.")});

  const Pairs calls = pair_by(jobs, {Aspect::call});
  if (!calls.empty()) {
    document.add(Heading{kByCall});
    document.add(plot_calls(jobs, calls, detailed));
  }
  document.add(table_of("by_call", {Aspect::call}, calls));
  if (detailed) add_sizes(jobs, document);
  add_fallbacks(second, "What fell back in the second job", document);
  return document;
}

}  // namespace pmpiaccel::command::report
