// Prints each call of the wrappers' table that takes a buffer, a tab, and how it is served.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "plan/selector.h"

using namespace pmpiaccel;

namespace {

std::string gpu_routes(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  const auto* found = std::ranges::find(kCollectiveNames, name);
  if (found == kCollectiveNames.end()) return "";
  const auto collective = static_cast<Collective>(found - kCollectiveNames.begin());
  std::string routes;
  for (std::size_t i = index_of(Route::staged) + 1; i < kRouteNames.size(); ++i) {
    if (plan::has_route(collective, static_cast<Route>(i)))
      routes += fmt::format("{}, ", kRouteNames[i]);
  }
  return routes;
}

void print(const char* name, std::string_view row) {
  fmt::print("{}\t{}\n", name, row.starts_with("(guard") ? "refused" : gpu_routes(name) + "staged");
}

}  // namespace

// So that the rows for the newest MPI are there, whichever is installed.
#define MPI_VERSION 99
#define MPI_SUBVERSION 0

#define TEXT(...) #__VA_ARGS__
#define WRAP(name, ...) print(#name, TEXT(__VA_ARGS__));
#define LARGE WRAP
#define SERVED WRAP
#define COLLECTIVE(name, nonblocking, ...) WRAP(name, __VA_ARGS__)
#define WRAP_BOTH(...)
#define WRAP_ALWAYS(...)

int main() try {
#include "../../wrappers/calls.def"
} catch (const std::exception&) {
  return EXIT_FAILURE;
}
