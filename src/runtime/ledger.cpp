#include "runtime/ledger.h"

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/settings.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;

constexpr int kReportFormat = 1;

// Everyone's text on rank 0, and nothing elsewhere.
std::vector<std::string> gather(const std::string& own, MPI_Comm comm, int rank, int ranks) {
  const int length = static_cast<int>(own.size());
  std::vector<int> lengths(rank == 0 ? ranks : 0);
  check_mpi(PMPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, comm));
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(std::reduce(lengths.begin(), lengths.end()), '\0');
  check_mpi(PMPI_Gatherv(own.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(),
                         MPI_CHAR, 0, comm));
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (std::size_t i = 0; i < lengths.size(); ++i)
    texts.push_back(joined.substr(starts[i], lengths[i]));
  return texts;
}

}  // namespace

Ledger::Ledger(const std::string& destination)
    : destination_(destination.empty() || destination == kReportToStderr
                       ? destination
                       : std::filesystem::absolute(destination).string()),
      enabled_(!destination.empty() || logs(LogLevel::info)) {}

void Ledger::record(const char* call, Route route, plan::Reason reason, std::uint64_t bytes,
                    Clock::time_point started) {
  if (!enabled_) return;
  const std::chrono::duration<double> elapsed = Clock::now() - started;
  const std::scoped_lock lock(mutex_);
  Totals& totals = rows_[{call, name_of(route), reason}];
  totals = {totals.calls + 1, totals.bytes + bytes, totals.seconds + elapsed.count()};
  log(totals.calls == 1 ? LogLevel::info : LogLevel::debug, "{} of {} bytes took {}: {}", call,
      bytes, name_of(route), reason);
}

void Ledger::write_report(MPI_Comm world) {
  if (destination_.empty()) return;
  int rank = 0;
  int ranks = 0;
  check_mpi(PMPI_Comm_rank(world, &rank));
  check_mpi(PMPI_Comm_size(world, &ranks));

  Rows<std::string> sum;
  for (const std::string& text :
       gather(as_json({rows_.begin(), rows_.end()}, 1), world, rank, ranks)) {
    const auto report = nlohmann::json::parse(text);
    for (const auto& row : report["routes"]) {
      Totals& totals = sum[{row["call"], row["route"], row["reason"]}];
      totals.calls += row["calls"].get<std::uint64_t>();
      totals.bytes += row["bytes"].get<std::uint64_t>();
      totals.seconds += row["seconds"].get<double>();
    }
  }
  if (rank != 0) return;
  if (destination_ == kReportToStderr) {
    std::fputs(as_table(sum, ranks).c_str(), stderr);
    return;
  }
  try {
    replace_file(destination_, as_json(sum, ranks) + '\n');
  } catch (const Error& error) {
    log(LogLevel::error, "PMPIACCEL_REPORT: {}", error.what());
  }
}

std::string Ledger::as_json(const Rows<std::string>& rows, int ranks) {
  auto routes = nlohmann::ordered_json::array();
  for (const auto& [key, totals] : rows) {
    const auto& [call, route, reason] = key;
    routes.push_back({{"call", call},
                      {"route", route},
                      {"reason", reason},
                      {"calls", totals.calls},
                      {"bytes", totals.bytes},
                      {"seconds", totals.seconds}});
  }
  return nlohmann::ordered_json{{"format", kReportFormat}, {"ranks", ranks}, {"routes", routes}}
      .dump(2);
}

std::string Ledger::as_table(const Rows<std::string>& rows, int ranks) {
  std::string table =
      fmt::format("pmpiaccel: routes taken, summed over {} rank{}\n", ranks, ranks == 1 ? "" : "s");
  const auto add = [&](const auto&... cells) {
    table += fmt::format("{:<30} {:<12} {:>10} {:>15} {:>11}  {}\n", cells...);
  };
  add("call", "route", "calls", "bytes", "seconds", "reason");
  for (const auto& [key, totals] : rows) {
    const auto& [call, route, reason] = key;
    add(call, route, totals.calls, totals.bytes, fmt::format("{:.6f}", totals.seconds), reason);
  }
  return table;
}

}  // namespace pmpiaccel::runtime
