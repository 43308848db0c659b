// The library's report, and the routes that its manual promises for the calls in a tally.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tally.h"

namespace mpitest {

enum class Route { automatic, pmpi, staged, ring, nccl, oneshot, twoshot, direct, shared };
using Routes = std::set<Route>;

// The routes in which every rank maps every other's memory.
#define MESH oneshot, twoshot, direct

const char* name_of(Route route);
std::string names_of(const Routes& routes);

struct Row {
  std::string call;
  std::string route;
  std::string reason;
  std::int64_t calls;
  std::int64_t bytes;
};
using Report = std::vector<Row>;

// Also checks the report's form.
Report parse_report(const std::string& json, int ranks);
// Apart from pmpi.
Routes routes_in(const Report& report);

struct Circumstances {
  Route forced_allreduce = Route::automatic;
  Route forced_alltoallv = Route::automatic;
  bool gpu_shared = false;
  bool one_gpu = false;
  Routes unavailable{};
};

// Empty if each route has just the calls and bytes that it should.
std::string disagreements(const Report& report, const Tally& tally,
                          const Circumstances& circumstances);

}  // namespace mpitest
