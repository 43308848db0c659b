// Where the time of one job went.
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "tools/command/report_content.h"
#include "tools/command/report_sums.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

struct Breakdown {
  std::string key;
  std::string title;
  std::vector<Aspect> aspects;
};

using Entries = std::vector<std::pair<std::vector<Value>, Totals>>;

Entries costliest_first(const Sums& sums) {
  Entries entries;
  for (const auto& [key, sum] : sums) entries.emplace_back(key, sum.totals);
  std::ranges::sort(entries, {}, [](const auto& entry) {
    return std::make_pair(-entry.second.seconds, std::cref(entry.first));
  });
  return entries;
}

Table table_of(const Job& job, const Breakdown& breakdown, const Entries& entries) {
  Table table{breakdown.key, {}};
  for (const Aspect aspect : breakdown.aspects) table.columns.push_back(column_of(aspect));
  table.columns.insert(table.columns.end(), {{"calls", "calls", Unit::count},
                                             {"seconds", "time", Unit::seconds},
                                             {"seconds_per_call", "per call", Unit::seconds}});
  if (is_detailed(job)) {
    table.columns.push_back({"share_of_job", "of job", Unit::share});
    std::ranges::copy(stage_columns(), std::back_inserter(table.columns));
  }
  for (const auto& [key, totals] : entries) {
    std::vector<Value>& row = table.rows.emplace_back(key);
    row.insert(row.end(), {totals.calls, totals.seconds, value_of(seconds_per_call(totals))});
    if (!is_detailed(job)) continue;
    row.push_back(value_of(quotient(totals.seconds, job.report.job_seconds)));
    std::ranges::copy(stage_seconds(totals, true), std::back_inserter(row));
  }
  return table;
}

void add_breakdown(const Job& job, const Breakdown& breakdown, Document& document) {
  const Entries entries = costliest_first(sum_by(job, breakdown.aspects));
  if (!entries.empty()) {
    BarPlot plot = stage_plot(breakdown.title, "sum over all ranks", is_detailed(job));
    for (const auto& [key, totals] : std::span(entries).first(std::min(entries.size(), kMostBars)))
      plot.bars.push_back(
          {label_of(breakdown.aspects, key), stage_seconds(totals, is_detailed(job))});
    document.add(Heading{breakdown.title});
    document.add(std::move(plot));
  }
  document.add(table_of(job, breakdown, entries));
}

bool names_communicators(const Job& job) {
  return std::ranges::any_of(sum_by(job, {Aspect::communicator}),
                             [](const auto& sum) { return sum.first.front() != Value(); });
}

Paragraph introduction(const Job& job) {
  if (job.report.rows().empty()) return {"The job made no call that pmpiaccel counts."};
  const std::string sums = "Below, calls and times are summed over the ranks, costliest first. ";
  if (is_detailed(job)) return {sums + explain_stages().text};
  return {sums + "This report is from before release 0.4, so it has no sizes or waiting times."};
}

}  // namespace

Document describe(const Job& job) {
  using enum Aspect;
  const std::string& program = job.report.program;
  Document document{"job", fmt::format("MPI calls of {} on {}",
                                       program.empty() ? "a job" : cell_text(program, Unit::name),
                                       counted(job.report.ranks, "rank"))};
  document.add(job_table({&job}));
  document.add(introduction(job));
  add_breakdown(job, {"by_call", "Time by call", {call}}, document);
  add_breakdown(job, {"by_route", "Time by route", {route}}, document);
  add_breakdown(job,
                is_detailed(job)
                    ? Breakdown{"by_size", "Time by call, size and route", {call, size, route}}
                    : Breakdown{"by_call_and_route", "Time by call and route", {call, route}},
                document);
  if (names_communicators(job))
    add_breakdown(job, {"by_communicator", "Time by communicator", {communicator}}, document);
  add_fallbacks(job, "What fell back", document);
  return document;
}

}  // namespace pmpiaccel::command::report
