// Times and counts calls by route, for the report, the log and a profiler.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/names.h"
#include "gpu/profiler.h"
#include "plan/reasons.h"
#include "runtime/report.h"

namespace pmpiaccel::runtime {

// When one start of a call reached each stage.
struct Stages {
  using Clock = std::chrono::steady_clock;

  Clock::time_point begun;
  std::optional<Clock::time_point> ready;  // its earlier GPU work had ended
  std::optional<Clock::time_point> voted;  // it had heard enough from its peers
  bool all_arrived = false;                // by then
};

class Ledger {
 public:
  // `destination` is PMPIACCEL_REPORT. A relative path is from the present directory.
  explicit Ledger(const std::string& destination);

  bool enabled() const { return enabled_; }

  // Collective. Rank 0 writes the sum over all ranks.
  void write_report(MPI_Comm world);

  // One call. It does nothing unless the ledger is enabled.
  class Entry {
   public:
    Entry(Ledger& ledger, const char* call) : ledger_(ledger), call_(call) {}

    // On an application thread. `comm` is that of a collective, or else null.
    void begin(MPI_Comm comm, const std::optional<Stages>& earlier) {
      if (ledger_.enabled_) open(comm, earlier);
    }
    void note_ready() {
      if (ledger_.enabled_ && !stages_.ready) stages_.ready = Stages::Clock::now();
    }
    void note_vote(bool all_arrived) {
      if (ledger_.enabled_) stages_.voted = Stages::Clock::now();
      stages_.all_arrived = all_arrived;
    }
    // Names the time from here on, for a profiler.
    void show(std::string_view activity) {
      if (ledger_.profiled_) open_range(activity);
    }
    void record(Route route, plan::Reason reason, std::uint64_t bytes) const;
    void end() { range_.reset(); }

    const Stages& stages() const { return stages_; }

   private:
    void open(MPI_Comm comm, const std::optional<Stages>& earlier);
    void open_range(std::string_view activity);

    Ledger& ledger_;
    const char* call_;
    std::string_view communicator_;
    bool speaks_ = true;  // for the communicator, in the log
    Stages stages_;
    std::optional<gpu::ProfilerRange> range_;
  };

 private:
  using Path = std::tuple<std::string_view, Route, plan::Reason>;
  using Key = std::tuple<Path, std::string_view, std::uint64_t>;

  // The result lasts as long as the ledger.
  std::string_view keep_name(const char* communicator);
  Report own_report();

  std::string destination_;
  bool profiled_ = gpu::profiler_is_attached();
  bool enabled_;
  Stages::Clock::time_point opened_ = Stages::Clock::now();
  std::mutex mutex_;
  std::set<std::string, std::less<>> communicators_;
  std::set<Path> logged_;
  std::map<Key, Totals> totals_;  // by path, communicator and size
};

}  // namespace pmpiaccel::runtime
