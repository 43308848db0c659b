// Times one route of the library, and makes sure that it was that route which served.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/names.h"
#include "runtime/report.h"
#include "tools/bench/measure.h"
#include "tools/command/tune_survey.h"

namespace pmpiaccel::command {

// Sets the library's variables aside where they would steer its choice, and has it report to this
// process. Must come before MPI_Init.
void take_over_library();

// Runs `work` between MPI_Init and MPI_Finalize, and returns its exit status or that of its error.
int with_job(const std::function<int(const bench::Job&)>& work);

// All of it is collective, and throws bench::Stop on a wrong result.
class RouteTimer {
 public:
  // Calls are made on the current GPU.
  RouteTimer(const bench::Job& job, int samples);
  RouteTimer(const RouteTimer&) = delete;
  RouteTimer& operator=(const RouteTimer&) = delete;
  ~RouteTimer();

  // The median on the slowest rank. Takes fewer samples where they would last over `seconds`.
  RouteTime time(Collective collective, Route route, std::int64_t bytes, double seconds);

 private:
  MPI_Comm force(Route route);
  // Why a call since the last time of asking, on any rank, took another route.
  std::optional<std::string> refusal_of(Route route);

  const bench::Job& job_;
  bench::Options options_;
  std::unique_ptr<bench::FixedRooms> rooms_ = std::make_unique<bench::FixedRooms>();
  std::map<Route, MPI_Comm> communicators_;
  std::map<runtime::Report::Path, std::uint64_t> calls_;
};

}  // namespace pmpiaccel::command
