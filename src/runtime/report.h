// What PMPIACCEL_REPORT holds: sums over ranks, as data, as JSON and as a table.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace pmpiaccel::runtime {

struct Totals {
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  double seconds = 0;
  // Parts of that. The rest was in the MPI's own call, where the last two can't be told apart.
  double stream_seconds = 0;   // for the rank's own earlier GPU work
  double waiting_seconds = 0;  // for late ranks
  double transfer_seconds = 0;

  Totals& operator+=(const Totals& more);
};

// Communicators past this many names go by kOtherCommunicators.
constexpr std::size_t kMostCommunicatorNames = 64;
constexpr const char* kOtherCommunicators = "(others)";

class Report {
 public:
  struct Path {
    std::string call;
    std::string route;
    std::string reason;
    auto operator<=>(const Path&) const = default;
  };
  struct Part {
    std::string communicator;   // empty if it has no name, and for a call that isn't collective
    std::uint64_t up_to_bytes;  // of one rank's call: 0 or a power of two
    auto operator<=>(const Part&) const = default;
  };
  struct Row {
    Totals totals;
    std::string cure;              // empty unless the route is a fallback
    std::map<Part, Totals> parts;  // none in a report from before 0.4
  };

  // Throws Error, with the cause, for text that is not a report of a known format.
  static Report parse(std::string_view json);

  void add(const Path& path, Part part, const Totals& totals);
  // Takes in other ranks of the same job.
  void add(const Report& other);
  const std::map<Path, Row>& rows() const { return rows_; }

  std::string as_json() const;
  std::string as_table() const;

  int ranks = 1;
  // Empty or 0 in a report from before 0.4.
  std::string version;
  std::string program;
  double job_seconds = 0;  // from MPI_Init to MPI_Finalize, summed over the ranks

 private:
  Row& row_for(const Path& path);

  std::map<Path, Row> rows_;
  std::set<std::string> communicators_;
};

}  // namespace pmpiaccel::runtime
