#include "tools/command/report_sums.h"

#include <algorithm>

#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

using runtime::Report;

Value unless_empty(const std::string& text) { return text.empty() ? Value() : text; }

// `part` is null in a report without details.
Value value_for(Aspect aspect, const Report::Path& path, const Report::Part* part) {
  if (aspect == Aspect::call) return path.call;
  if (aspect == Aspect::route) return path.route;
  if (part == nullptr) return {};
  if (aspect == Aspect::size) return part->up_to_bytes;
  return unless_empty(part->communicator);
}

}  // namespace

Column column_of(Aspect aspect) {
  switch (aspect) {
    case Aspect::call:
      return {"call", "call", Unit::name};
    case Aspect::size:
      return {"up_to_bytes", "up to", Unit::bytes};
    case Aspect::route:
      return {"route", "route", Unit::name};
    default:
      return {"communicator", "communicator", Unit::name};
  }
}

Sums sum_by(const Job& job, const std::vector<Aspect>& aspects) {
  Sums sums;
  const auto add = [&](const Report::Path& path, const Report::Part* part, const Totals& totals) {
    std::vector<Value> key;
    key.reserve(aspects.size());
    for (const Aspect aspect : aspects) key.push_back(value_for(aspect, path, part));
    Sum& sum = sums[key];
    sum.totals += totals;
    sum.routes.insert(path.route);
  };
  for (const auto& [path, row] : job.report.rows()) {
    if (row.parts.empty()) add(path, nullptr, row.totals);
    for (const auto& [part, totals] : row.parts) add(path, &part, totals);
  }
  return sums;
}

std::string label_of(const std::vector<Aspect>& aspects, const std::vector<Value>& key) {
  std::string label;
  for (std::size_t at = 0; at < key.size(); ++at) {
    if (key[at] == Value()) continue;
    if (!label.empty()) label += ", ";
    label += cell_text(key[at], column_of(aspects[at]).unit);
  }
  return label.empty() ? "(no name)" : label;
}

bool is_detailed(const Job& job) { return !job.report.version.empty(); }

std::optional<double> quotient(double dividend, double divisor) {
  return divisor > 0 ? std::optional(dividend / divisor) : std::nullopt;
}

std::optional<double> seconds_per_call(const Totals& totals) {
  return quotient(totals.seconds, static_cast<double>(totals.calls));
}

std::vector<Column> stage_columns() {
  return {{"stream_seconds", "GPU work", Unit::seconds},
          {"waiting_seconds", "late ranks", Unit::seconds},
          {"transfer_seconds", "transfer", Unit::seconds},
          {"mpi_seconds", "in MPI", Unit::seconds}};
}

Paragraph explain_stages() {
  return {
      "A call first waits for the rank's own earlier \"GPU work\", then for \"late ranks\", and "
      "then makes the \"transfer\". The rest is \"in MPI\": inside the MPI's own call, where "
      "waiting and transfer can't be told apart."};
}

BarPlot stage_plot(std::string title, std::string measure, bool detailed) {
  if (!detailed) return {std::move(title), std::move(measure), {"time"}};
  BarPlot plot{std::move(title), std::move(measure), {}};
  for (const Column& column : stage_columns()) plot.layers.push_back(column.title);
  return plot;
}

std::vector<double> stage_seconds(const Totals& totals, bool detailed) {
  if (!detailed) return {totals.seconds};
  const double rest =
      totals.seconds - totals.stream_seconds - totals.waiting_seconds - totals.transfer_seconds;
  // Less than this is left over from rounding.
  const double least = totals.seconds * 1e-9;
  return {totals.stream_seconds, totals.waiting_seconds, totals.transfer_seconds,
          rest > least ? rest : 0};
}

Table job_table(const std::vector<const Job*>& jobs) {
  Table table{"jobs",
              {{"program", "program", Unit::name},
               {"version", "release", Unit::name},
               {"ranks", "ranks", Unit::count},
               {"job_seconds_per_rank", "a rank ran", Unit::seconds},
               {"call_seconds_per_rank", "in these calls", Unit::seconds},
               {"share_of_job", "of the job", Unit::share},
               {"file", "file", Unit::name}}};
  for (const Job* job : jobs) {
    const Report& report = job->report;
    double seconds = 0;
    for (const auto& [path, row] : report.rows()) seconds += row.totals.seconds;
    table.rows.push_back(
        {unless_empty(report.program), unless_empty(report.version),
         static_cast<std::uint64_t>(report.ranks),
         report.job_seconds > 0 ? value_of(quotient(report.job_seconds, report.ranks)) : Value(),
         value_of(quotient(seconds, report.ranks)), value_of(quotient(seconds, report.job_seconds)),
         job->file});
  }
  return table;
}

void add_fallbacks(const Job& job, std::string heading, Document& document) {
  Table table{"fallbacks",
              {column_of(Aspect::call),
               {"route", "took", Unit::name},
               {"calls", "calls", Unit::count},
               {"seconds", "time", Unit::seconds},
               {"share_of_job", "of job", Unit::share},
               {"reason", "Why", Unit::sentence},
               {"cure", "Cure", Unit::sentence}}};
  std::multimap<double, std::vector<Value>, std::greater<>> by_cost;
  for (const auto& [path, row] : job.report.rows()) {
    if (row.cure.empty()) continue;
    const double seconds = row.totals.seconds;
    by_cost.insert({seconds,
                    {path.call, path.route, row.totals.calls, seconds,
                     value_of(quotient(seconds, job.report.job_seconds)), path.reason, row.cure}});
  }
  for (auto& [seconds, row] : by_cost) table.rows.push_back(std::move(row));
  document.add(Heading{std::move(heading)});
  if (table.rows.empty()) {
    document.add(Paragraph{is_detailed(job) ? "Nothing." : "Nothing for which a cure is known."});
  }
  document.add(std::move(table));
}

}  // namespace pmpiaccel::command::report
