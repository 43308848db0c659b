// The sums of a job's time that its own page and a comparison both use.
#pragma once

#include <map>
#include <set>

#include "tools/command/report_document.h"
#include "tools/command/report_input.h"

namespace pmpiaccel::command::report {

using runtime::Totals;

enum class Aspect { call, size, route, communicator };
Column column_of(Aspect aspect);

struct Sum {
  Totals totals;
  std::set<std::string> routes;
};
// A key has a value for each aspect.
using Sums = std::map<std::vector<Value>, Sum>;
Sums sum_by(const Job& job, const std::vector<Aspect>& aspects);

// "MPI_Bcast, 4 KiB".
std::string label_of(const std::vector<Aspect>& aspects, const std::vector<Value>& key);

// Whether it has sizes, communicators and the stages of a call, which reports before 0.4 lack.
bool is_detailed(const Job& job);

// Empty if the divisor is 0.
std::optional<double> quotient(double dividend, double divisor);
std::optional<double> seconds_per_call(const Totals& totals);

// The stages of a call's time, and what they mean. Without details, all of it is one stage.
std::vector<Column> stage_columns();
Paragraph explain_stages();
BarPlot stage_plot(std::string title, std::string measure, bool detailed);
std::vector<double> stage_seconds(const Totals& totals, bool detailed);

// Of a plot. The table below it has all rows.
constexpr std::size_t kMostBars = 12;

// A row for each job.
Table job_table(const std::vector<const Job*>& jobs);

// What fell back, why, and the cure, below `heading`.
void add_fallbacks(const Job& job, std::string heading, Document& document);

}  // namespace pmpiaccel::command::report
