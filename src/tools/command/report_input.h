// The files that `pmpiaccel report` reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "runtime/report.h"

namespace pmpiaccel::command::report {

constexpr std::size_t kMaxFileBytes = 16 << 20;

// A job's PMPIACCEL_REPORT.
struct Job {
  std::string file;
  runtime::Report report;
};

// The benchmark's CSV.
struct Figures {
  struct Work {
    std::string gpu;
    std::uint64_t gpus;
    std::uint64_t ranks;
    std::string call;
    auto operator<=>(const Work&) const = default;
  };
  // Microseconds, or a word such as "crashed".
  using Result = std::variant<double, std::string>;
  using BySize = std::map<std::uint64_t, Result>;
  using ByImplementation = std::map<std::string, BySize>;

  std::string file;
  std::map<Work, ByImplementation> results = {};
  std::size_t replaced_rows = 0;  // by a later one with another result for the same measurement
};

// Both throw Error, with the file, the line if there is one, and the cause.
std::variant<Job, Figures> read_input(const std::string& path);
Figures read_figures(const std::string& path, std::string_view csv);

// Spreadsheets start a file with it.
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace pmpiaccel::command::report
