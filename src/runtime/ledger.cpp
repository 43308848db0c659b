#include "runtime/ledger.h"

#include <fmt/format.h>

#include <bit>
#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/settings.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;

double seconds(Stages::Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// Along a binomial tree to rank 0, so that no rank holds more than two reports.
void add_up(Report& report, MPI_Comm comm, int rank, int ranks) {
  for (std::int64_t step = 1; step < ranks; step *= 2) {
    const auto peer = static_cast<int>(rank ^ step);
    if (peer < rank) {
      const std::string text = report.as_json();
      return check_mpi(
          PMPI_Send(text.data(), static_cast<int>(text.size()), MPI_CHAR, peer, 0, comm));
    }
    if (peer >= ranks) continue;
    MPI_Status status;
    int length = 0;
    check_mpi(PMPI_Probe(peer, 0, comm, &status));
    check_mpi(PMPI_Get_count(&status, MPI_CHAR, &length));
    std::string text(length, '\0');
    check_mpi(PMPI_Recv(text.data(), length, MPI_CHAR, peer, 0, comm, MPI_STATUS_IGNORE));
    report.add(Report::parse(text));
  }
}

}  // namespace

Ledger::Ledger(const std::string& destination)
    : destination_(destination.empty() || destination == kReportToStderr
                       ? destination
                       : std::filesystem::absolute(destination).string()),
      enabled_(!destination.empty() || logs(LogLevel::info) || profiled_) {}

void Ledger::Entry::open(MPI_Comm comm, const std::optional<Stages>& earlier) {
  stages_ = earlier.value_or(Stages{.begun = Stages::Clock::now()});
  if (comm == MPI_COMM_NULL) return;
  char name[MPI_MAX_OBJECT_NAME] = {};
  int length = 0;
  int rank = 0;
  PMPI_Comm_get_name(comm, name, &length);
  PMPI_Comm_rank(comm, &rank);
  communicator_ = ledger_.keep_name(name);
  speaks_ = rank == 0;
}

void Ledger::Entry::open_range(std::string_view activity) {
  range_.emplace(fmt::format("{}: {}", activity, call_));
}

void Ledger::Entry::record(Route route, plan::Reason reason, std::uint64_t bytes) const {
  if (!ledger_.enabled_) return;
  const auto now = Stages::Clock::now();
  const auto ready = stages_.ready.value_or(stages_.begun);
  const auto voted = stages_.voted.value_or(ready);
  const Totals totals{.calls = 1,
                      .bytes = bytes,
                      .seconds = seconds(now - stages_.begun),
                      .stream_seconds = seconds(ready - stages_.begun),
                      .waiting_seconds = seconds(voted - ready),
                      .transfer_seconds = stages_.all_arrived ? seconds(now - voted) : 0};
  const Path path{call_, route, reason};
  std::unique_lock lock(ledger_.mutex_);
  ledger_.totals_[{path, communicator_, bytes == 0 ? 0 : std::bit_ceil(bytes)}] += totals;
  const bool is_news = speaks_ && ledger_.logged_.insert(path).second;
  lock.unlock();
  if (logs(LogLevel::debug)) {
    log(LogLevel::debug, "{} of {} bytes took {}: {}", call_, bytes, name_of(route), reason->text);
  } else if (is_news) {
    log(LogLevel::info, "{} took {}: {}", call_, name_of(route), reason->text);
  }
}

std::string_view Ledger::keep_name(const char* communicator) {
  if (*communicator == '\0') return {};
  const std::scoped_lock lock(mutex_);
  if (const auto known = communicators_.find(communicator); known != communicators_.end())
    return *known;
  if (communicators_.size() == kMostCommunicatorNames) return kOtherCommunicators;
  return *communicators_.emplace(communicator).first;
}

Report Ledger::own_report() {
  Report report;
  report.version = PACKAGE_VERSION;
  report.program = program_invocation_short_name;
  report.job_seconds = seconds(Stages::Clock::now() - opened_);
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, totals] : totals_) {
    const auto& [path, communicator, up_to_bytes] = key;
    const auto& [call, route, reason] = path;
    report.add({std::string(call), std::string(name_of(route)), reason->text},
               {std::string(communicator), up_to_bytes}, totals);
  }
  // As peers will see it, with names that aren't UTF-8 mended.
  return Report::parse(report.as_json());
}

void Ledger::write_report(MPI_Comm world) {
  if (destination_.empty()) return;
  int rank = 0;
  int ranks = 0;
  check_mpi(PMPI_Comm_rank(world, &rank));
  check_mpi(PMPI_Comm_size(world, &ranks));
  Report report = own_report();
  if (ranks > 1) {
    // The application may have left messages behind. A duplicate would run its callbacks.
    MPI_Comm apart = MPI_COMM_NULL;
    check_mpi(PMPI_Comm_split(world, 0, rank, &apart));
    add_up(report, apart, rank, ranks);
    check_mpi(PMPI_Comm_free(&apart));
  }
  if (rank != 0) return;
  if (destination_ == kReportToStderr) {
    std::fputs(report.as_table().c_str(), stderr);
    return;
  }
  try {
    replace_file(destination_, report.as_json());
  } catch (const Error& error) {
    log(LogLevel::error, "PMPIACCEL_REPORT: {}", error.what());
  }
}

}  // namespace pmpiaccel::runtime
