#include "tools/command/route_timer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/input_file.h"
#include "runtime/control.h"
#include "tools/bench/timing.h"
#include "tools/command/subcommand.h"

namespace pmpiaccel::command {
namespace {

// Never closed: the library writes to it for the last time in MPI_Finalize.
const std::string& report_path() {
  static const std::string kPath = [] {
    const int report = memfd_create("pmpiaccel-report", MFD_CLOEXEC);
    if (report < 0 || fcntl(report, F_SETFL, O_APPEND) != 0)
      throw std::system_error(errno, std::generic_category(), "memfd_create");
    return fmt::format("/proc/self/fd/{}", report);
  }();
  return kPath;
}

}  // namespace

void take_over_library() {
  for (const char* name : {"PMPIACCEL_ROUTE", "PMPIACCEL_STRICT", "PMPIACCEL_TUNING"})
    unsetenv(name);
  setenv("PMPIACCEL_REPORT", report_path().c_str(), 1);
}

int with_job(const std::function<int(const bench::Job&)>& work) {
  const bench::Job job;
  try {
    return work(job);
  } catch (const bench::Stop& stop) {
    if (job.rank() == 0) complain(stop.what());
    return stop.status;
  } catch (const std::exception& error) {
    complain(error.what());
    job.abort(kFailed);  // the other ranks know nothing of it
  }
}

RouteTimer::RouteTimer(const bench::Job& job, int samples) : job_(job) {
  options_.samples = samples;
  if (job.largest(pmpiaccel_write_own_report() ? 0 : 1) > 0)
    throw bench::Stop(bench::kFailed, "the library is switched off; is PMPIACCEL_ENABLE set to 0?");
}

RouteTimer::~RouteTimer() {
  for (auto& [route, comm] : communicators_) MPI_Comm_free(&comm);
}

MPI_Comm RouteTimer::force(Route route) {
  if (!pmpiaccel_force_route(std::string(name_of(route)).c_str()))
    throw Error(fmt::format("the library has no {}; is it another release's?", name_of(route)));
  const auto [entry, is_new] = communicators_.try_emplace(route);
  if (is_new) MPI_Comm_dup(MPI_COMM_WORLD, &entry->second);
  return entry->second;
}

std::optional<std::string> RouteTimer::refusal_of(Route route) {
  // The library adds to what a descriptor of the process's own holds.
  std::filesystem::resize_file(report_path(), 0);
  if (!pmpiaccel_write_own_report()) throw Error("the library wrote no report");
  const auto report = runtime::Report::parse(read_file(report_path(), 16 << 20, "a report"));
  bool served = false;
  std::optional<std::string> refusal;
  for (const auto& [path, row] : report.rows()) {
    if (std::exchange(calls_[path], row.totals.calls) == row.totals.calls) continue;
    if (path.route == name_of(route))
      served = true;
    else
      refusal = path.reason;
  }
  if (job_.largest(served && !refusal ? 0 : 1) == 0) return std::nullopt;
  return refusal.value_or("not every rank reported it");
}

RouteTime RouteTimer::time(Collective collective, Route route, std::int64_t bytes,
                           double seconds) try {
  const bench::Shape shape(
      bench::call_named(collective == Collective::alltoallv ? "alltoallv-even"
                                                            : name_of(collective)),
      options_.element, bytes, job_.rank(), job_.ranks());
  bench::Callers callers;
  callers.push_back(bench::call_mpi_on(force(route)));

  try_call(job_, options_, shape, callers, *rooms_);
  if (auto refusal = refusal_of(route)) return {.refusal = std::move(*refusal)};
  options_.seconds = seconds;
  const bench::Samples samples = measure_calls(job_, options_, shape, callers, *rooms_).front();
  if (auto refusal = refusal_of(route)) return {.refusal = std::move(*refusal)};
  return {.seconds = bench::median(samples)};
} catch (const bench::Stop& stop) {
  throw bench::Stop(stop.status, fmt::format("{} on the route {}", stop.what(), name_of(route)));
}

}  // namespace pmpiaccel::command
