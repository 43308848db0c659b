// Counts calls by route, for the report and the log.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "base/names.h"
#include "plan/selector.h"

namespace pmpiaccel::runtime {

class Ledger {
 public:
  using Clock = std::chrono::steady_clock;

  // `destination` is PMPIACCEL_REPORT. A relative path is from the present directory.
  explicit Ledger(const std::string& destination);

  bool enabled() const { return enabled_; }
  Clock::time_point start() const { return enabled_ ? Clock::now() : Clock::time_point(); }
  void record(const char* call, Route route, plan::Reason reason, std::uint64_t bytes,
              Clock::time_point started);

  // Collective. Rank 0 writes the sum over all ranks.
  void write_report(MPI_Comm world);

 private:
  struct Totals {
    std::uint64_t calls = 0;
    std::uint64_t bytes = 0;
    double seconds = 0;
  };
  template <class Text>
  using Rows = std::map<std::tuple<Text, Text, Text>, Totals>;

  static std::string as_json(const Rows<std::string>& rows, int ranks);
  static std::string as_table(const Rows<std::string>& rows, int ranks);

  std::string destination_;
  bool enabled_;
  std::mutex mutex_;
  Rows<std::string_view> rows_;  // by call, route and reason
};

}  // namespace pmpiaccel::runtime
