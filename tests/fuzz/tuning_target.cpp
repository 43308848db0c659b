// The input is a tuning file.
#include <charconv>
#include <functional>

#include "base/error.h"
#include "fuzz.h"
#include "plan/selector.h"
#include "plan/tuning_file.h"
#include "tools/command/tune_output.h"

namespace pmpiaccel {
namespace {

using command::merge_tables;
using command::write_table;
using plan::Tuning;

Tuning parse(std::string_view text) { return plan::parse_tuning(text, "f").tuning; }

// "f:LINE: cause", with a line that the file has.
void check_error(std::string_view error, std::string_view text) {
  REQUIRE(is_one_plain_line(error) && error.starts_with("f:"));
  std::ptrdiff_t line = 0;
  const char* end = error.data() + error.size();
  const std::string_view cause(std::from_chars(error.data() + 2, end, line).ptr, end);
  REQUIRE(line >= 1 && line <= std::ranges::count(text, '\n') + 1);
  REQUIRE(cause.starts_with(": ") && cause.size() > 2);
}

void check_tables(const Tuning& tuning) {
  for (const auto& [scope, ranges] : tuning.tables()) {
    REQUIRE(scope.ranks >= 0 && scope.nodes >= 0);
    REQUIRE(std::ranges::adjacent_find(ranges, std::greater_equal(), &Tuning::Range::from) ==
            ranges.end());
    for (const auto& [from, route] : ranges) {
      REQUIRE(from >= 0 && (!route || plan::has_route(scope.collective, *route)));
      REQUIRE(tuning.route_for(scope.collective, scope.ranks, scope.nodes, from) == route);
    }
  }
}

void check_round_trip(const Tuning& tuning) {
  std::string text = "format = 1\n";
  for (const auto& [scope, ranges] : tuning.tables()) text += write_table(scope, ranges);
  REQUIRE(parse(text) == tuning);
}

// What `pmpiaccel tune` does to the file changes one table, and no other.
void check_merge(std::string_view text, Tuning tuning, Tuning::Scope scope) {
  const Tuning::Table ranges{{12345, Route::staged}};
  tuning.set(scope, ranges);
  REQUIRE(parse(merge_tables(text, write_table(scope, ranges), "f")) == tuning);
}

void check_file(std::string_view text) {
  Tuning tuning;
  try {
    tuning = parse(text);
  } catch (const Error& error) {
    return check_error(error.what(), text);
  }
  check_tables(tuning);
  check_round_trip(tuning);
  check_merge(text, tuning, {Collective::allreduce, 7, 3});
  if (!tuning.tables().empty()) check_merge(text, tuning, tuning.tables().begin()->first);
}

}  // namespace
}  // namespace pmpiaccel

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  pmpiaccel::check_file({reinterpret_cast<const char*>(data), size});
  return 0;
}
