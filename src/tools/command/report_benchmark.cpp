// The benchmark's times, and ours against the best peer's.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "tools/command/report_content.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

using Work = Figures::Work;
using Implementations = Figures::ByImplementation;
using Results = std::map<Work, Implementations>;

constexpr const char* kOurs = "pmpiaccel";

bool is_peer(const std::string& implementation) { return !implementation.starts_with(kOurs); }

// Empty for a failure, and for a time too short to have been measured.
std::optional<double> microseconds_of(const Figures::Result& result) {
  const double* time = std::get_if<double>(&result);
  return time != nullptr && *time > 0 ? std::optional(*time) : std::nullopt;
}

// Where both files have the same measurement, the second's line is kept under a name of its own.
Results merged(std::span<const Figures> files) {
  Results all;
  for (const Figures& file : files) {
    for (const auto& [work, implementations] : file.results) {
      for (const auto& [name, sizes] : implementations) {
        const Figures::BySize& earlier = all[work][name];
        const bool overlaps = std::ranges::any_of(
            sizes, [&](const auto& entry) { return earlier.contains(entry.first); });
        all[work][overlaps ? name + " (second file)" : name].insert(sizes.begin(), sizes.end());
      }
    }
  }
  return all;
}

std::vector<std::string> ours_first(const Implementations& implementations) {
  std::vector<std::string> names;
  for (const auto& [name, sizes] : implementations) names.push_back(name);
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(is_peer(name), name); });
  return names;
}

std::string title_of(const Work& work) {
  const std::string job =
      fmt::format("{}, {}", cell_text(work.call, Unit::name), counted(work.ranks, "rank"));
  if (work.gpus == 0) return job + ", no GPU";
  return fmt::format("{} on {} x {}", job, work.gpus, cell_text(work.gpu, Unit::name));
}

struct Contest {
  Value best_peer;
  Value speedup;  // or our failure
};
using Contests = std::map<std::uint64_t, Contest>;

// At each of our sizes. None unless there are both ours and a peer.
Contests contests_of(const Implementations& implementations) {
  const auto ours = implementations.find(kOurs);
  if (ours == implementations.end() || !is_peer(ours_first(implementations).back())) return {};
  Contests contests;
  for (const auto& [bytes, result] : ours->second) {
    Contest& contest = contests[bytes];
    std::optional<double> best;
    for (const auto& [name, sizes] : implementations) {
      if (!is_peer(name) || !sizes.contains(bytes)) continue;
      if (const auto time = microseconds_of(sizes.at(bytes)); time && (!best || *time < *best)) {
        best = time;
        contest.best_peer = name;
      }
    }
    if (const auto* failure = std::get_if<std::string>(&result)) contest.speedup = *failure;
    if (const auto time = microseconds_of(result); time && best) contest.speedup = *best / *time;
  }
  return contests;
}

std::vector<Column> work_columns() {
  return {{"gpu", "GPU", Unit::name},
          {"gpus", "GPUs", Unit::count},
          {"ranks", "ranks", Unit::count},
          {"call", "call", Unit::name}};
}

std::vector<Value> values_of(const Work& work) {
  return {work.gpu, work.gpus, work.ranks, work.call};
}

std::vector<Value> summary_row(const Work& work, const Contests& contests) {
  std::multimap<double, std::uint64_t> sizes_by_speedup;
  double logarithms = 0;
  std::uint64_t failures = 0;
  for (const auto& [bytes, contest] : contests) {
    if (std::holds_alternative<std::string>(contest.speedup)) ++failures;
    if (const double* speedup = std::get_if<double>(&contest.speedup)) {
      sizes_by_speedup.emplace(*speedup, bytes);
      logarithms += std::log(*speedup);
    }
  }
  const std::uint64_t compared = sizes_by_speedup.size();
  std::vector<Value> row = values_of(work);
  row.insert(row.end(), {compared, failures});
  if (compared == 0) {
    row.insert(row.end(), 3, Value());
  } else {
    const auto [worst, bytes] = *sizes_by_speedup.begin();
    row.insert(row.end(), {std::exp(logarithms / static_cast<double>(compared)), worst, bytes});
  }
  return row;
}

void add_summary(const Results& results, Document& document) {
  Table table{"summary", work_columns()};
  table.columns.insert(table.columns.end(), {{"sizes_compared", "sizes", Unit::count},
                                             {"sizes_failed", "failed", Unit::count},
                                             {"geometric_mean", "geometric mean", Unit::ratio},
                                             {"worst", "worst", Unit::ratio},
                                             {"worst_bytes", "at", Unit::bytes}});
  for (const auto& [work, implementations] : results) {
    if (const Contests contests = contests_of(implementations); !contests.empty())
      table.rows.push_back(summary_row(work, contests));
  }
  document.add(Heading{"Speed-up over the best peer"});
  document.add(Paragraph{
      table.rows.empty()
          ? "No call has rows from both pmpiaccel and a peer, which is any implementation whose "
            "name doesn't start with pmpiaccel."
          : "The speed-up is the best peer's time over that of pmpiaccel, so above 1x pmpiaccel is "
            "faster. The mean and the worst are of the sizes at which both have a time. Those at "
            "which pmpiaccel has none count as failed."});
  document.add(std::move(table));
}

Table table_of(const Work& work, const Implementations& implementations) {
  Table table{"times", {{"bytes", "size", Unit::bytes}}};
  for (const Column& column : work_columns())
    table.common.emplace_back(column.key, values_of(work)[table.common.size()]);
  Contests contests = contests_of(implementations);
  const bool contested = !contests.empty();
  if (contested) {
    table.columns.insert(table.columns.end(), {{"speedup", "speed-up", Unit::ratio},
                                               {"best_peer", "best peer", Unit::name}});
  }
  const std::vector<std::string> names = ours_first(implementations);
  std::set<std::uint64_t> all_sizes;
  for (const std::string& name : names) {
    table.columns.push_back({name, name, Unit::microseconds, "microseconds"});
    for (const auto& [bytes, result] : implementations.at(name)) all_sizes.insert(bytes);
  }
  for (const std::uint64_t bytes : all_sizes) {
    std::vector<Value>& row = table.rows.emplace_back(1, bytes);
    if (contested) row.insert(row.end(), {contests[bytes].speedup, contests[bytes].best_peer});
    for (const std::string& name : names) {
      const Figures::BySize& sizes = implementations.at(name);
      Value& cell = row.emplace_back();
      if (sizes.contains(bytes)) std::visit([&](const auto& it) { cell = it; }, sizes.at(bytes));
    }
  }
  return table;
}

// An implementation has the same colour in every plot.
using Colours = std::map<std::string, std::size_t>;

LinePlot plot_of(const Work& work, const Implementations& implementations, Colours& colours) {
  LinePlot plot{title_of(work)};
  for (const std::string& name : ours_first(implementations)) {
    LinePlot::Line line{name, colours.emplace(name, colours.size()).first->second, is_peer(name)};
    std::set<std::string> failures;
    for (const auto& [bytes, result] : implementations.at(name)) {
      line.points.push_back({bytes, microseconds_of(result).value_or(0) / 1e6});
      if (const auto* failure = std::get_if<std::string>(&result)) failures.insert(*failure);
    }
    if (!failures.empty()) line.label += fmt::format(" (gaps: {})", fmt::join(failures, ", "));
    plot.lines.push_back(std::move(line));
  }
  return plot;
}

}  // namespace

Document describe(std::span<const Figures> files) {
  std::vector<std::string> names;
  std::size_t replaced = 0;
  for (const Figures& file : files) {
    // Without its folder, so that a page comes out the same wherever it is made.
    names.push_back(std::filesystem::path(file.file).filename());
    replaced += file.replaced_rows;
  }
  Document document{"benchmark", fmt::format("Times in {}", fmt::join(names, " and "))};
  if (replaced > 0) {
    document.add(Paragraph{
        fmt::format("Where a file repeats a measurement, its last row counts. That leaves out {}.",
                    counted(replaced, "row"))});
  }
  const Results results = merged(files);
  add_summary(results, document);
  Colours colours{{kOurs, 0}};
  for (const auto& [work, implementations] : results) {
    document.add(Heading{title_of(work)});
    if (LinePlot plot = plot_of(work, implementations, colours); plot.has_points())
      document.add(std::move(plot));
    document.add(table_of(work, implementations));
  }
  return document;
}

}  // namespace pmpiaccel::command::report
