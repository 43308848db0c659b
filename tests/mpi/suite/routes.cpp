#include "suite/routes.h"

#include <criterion/criterion.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace mpitest {
namespace {

using enum Route;

constexpr std::array kRoutes{pmpi, staged, ring, nccl, MESH, shared};

bool serves(Route route, const Made& made, const Circumstances& circumstances) {
  const bool exchange = made.call >= Call::alltoallv;
  if (circumstances.unavailable.contains(route)) return false;
  if (route == shared) return circumstances.one_gpu || made.ranks == 1;
  if (route == nccl) return made.data == Data::plain;
  if (route == ring) return !exchange && made.data != Data::in_rank_order;
  if (route == oneshot || route == twoshot) return !exchange;
  return route == staged || (route == direct && exchange);
}

Route gpu_route(const Made& made, const Circumstances& circumstances) {
  const Route forced = made.call >= Call::alltoallv ? circumstances.forced_alltoallv
                                                    : circumstances.forced_allreduce;
  const bool apart = !circumstances.gpu_shared;
  const std::pair<Route, bool> preferences[] = {
      {forced, true},
      {shared, true},
      {oneshot, apart && made.bytes <= 256 * kKiB / made.ranks},
      {twoshot, apart && made.bytes <= 4 * kMiB},
      {direct, apart},
      {ring, apart && made.bytes <= kMiB},
      {nccl, apart},
      {ring, apart},
      {twoshot, apart}};
  for (const auto& [route, wanted] : preferences) {
    if (wanted && serves(route, made, circumstances)) return route;
  }
  return staged;
}

Routes allowed_routes(const Made& made, const Circumstances& circumstances) {
  if (made.data == Data::none || made.data == Data::host) return {pmpi};
  if (made.data == Data::beyond_groups) return {ring};
  if (made.data == Data::host_racing) return {pmpi, staged};
  if (made.data >= Data::plain && made.data <= Data::in_rank_order) {
    return {gpu_route(made, circumstances)};
  }
  return {staged};
}

struct Amount {
  std::int64_t calls = 0;
  std::int64_t bytes = 0;

  void add(std::int64_t more_calls, std::int64_t more_bytes) {
    calls += more_calls;
    bytes += more_bytes;
  }
  bool at_most(const Amount& other) const { return calls <= other.calls && bytes <= other.bytes; }
};

struct Account {
  Amount least;
  Amount most;
  Amount reported;
};

std::ostream& operator<<(std::ostream& out, const Amount& amount) {
  return out << amount.calls << " calls of " << amount.bytes << " bytes";
}

}  // namespace

const char* name_of(Route route) {
  constexpr std::array kNames{"auto",    "pmpi",    "staged", "ring",  "nccl",
                              "oneshot", "twoshot", "direct", "shared"};
  return kNames[static_cast<int>(route)];
}

std::string names_of(const Routes& routes) {
  std::string names;
  for (const Route route : routes) names += text(' ', name_of(route));
  return names;
}

Report parse_report(const std::string& json, int ranks) {
  const auto whole = nlohmann::json::parse(json, nullptr, false);
  cr_assert(whole.is_object(), "the report is not a JSON object: %s", json.c_str());
  cr_expect(whole.at("format") == 1);
  cr_expect(whole.at("ranks") == ranks);
  Report report;
  for (const auto& row : whole.at("routes")) {
    report.push_back(
        {row.at("call"), row.at("route"), row.at("reason"), row.at("calls"), row.at("bytes")});
    cr_expect(!report.back().reason.empty() && row.at("seconds") >= 0.0, "%s", json.c_str());
  }
  return report;
}

Routes routes_in(const Report& report) {
  Routes routes;
  for (const Route route : kRoutes) {
    if (route != pmpi && std::ranges::count(report, name_of(route), &Row::route) > 0) {
      routes.insert(route);
    }
  }
  return routes;
}

std::string disagreements(const Report& report, const Tally& tally,
                          const Circumstances& circumstances) {
  std::map<std::string, Account> accounts;
  bool any_invalid = false;
  for (const auto& entry : tally) {
    const Made& made = entry.first;
    const std::int64_t times = entry.second;
    if (made.data == Data::invalid) {
      any_invalid = true;
      continue;
    }
    const char* call = kCallNames.at(static_cast<int>(made.call));
    const auto add = [&](const char* route, bool certain) {
      Account& account = accounts[text(call, " on ", route)];
      account.most.add(times, times * made.bytes);
      if (certain) account.least.add(times, times * made.bytes);
    };
    const Routes allowed = allowed_routes(made, circumstances);
    for (const Route route : allowed) add(name_of(route), allowed.size() == 1);
    add("any route", true);
  }
  for (const Row& row : report) {
    // An invalid call is either passed on to the MPI or not reported at all.
    if (any_invalid && row.route == name_of(pmpi)) continue;
    for (const std::string& route : {row.route, std::string("any route")}) {
      accounts[text(row.call, " on ", route)].reported.add(row.calls, row.bytes);
    }
  }

  std::string found;
  for (const auto& [name, account] : accounts) {
    if (account.least.at_most(account.reported) && account.reported.at_most(account.most)) continue;
    found += text(name, ": ", account.reported, ", and not from ", account.least, " to ",
                  account.most, '\n');
  }
  return found;
}

}  // namespace mpitest
