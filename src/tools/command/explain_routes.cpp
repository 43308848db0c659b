// Puts to the library's selector the questions that a job's calls would.
#include <algorithm>
#include <set>
#include <utility>

#include "plan/spread.h"
#include "runtime/gate.h"
#include "tools/command/explain.h"

namespace pmpiaccel::command {
namespace {

using plan::Facility;

constexpr std::int64_t kLargestBytes = std::int64_t{1} << 40;

struct NamedCall {
  const char* name;
  Collective collective;
  bool blocking;
};
constexpr NamedCall kCalls[] = {{"MPI_Allreduce", Collective::allreduce, true},
                                {"MPI_Iallreduce", Collective::allreduce, false},
                                {"MPI_Alltoallv", Collective::alltoallv, true},
                                {"MPI_Ialltoallv", Collective::alltoallv, false}};

plan::Spread spread_of(const JobNode& node) {
  std::vector<int> nodes(node.ranks);
  for (std::int64_t rank = 0; rank < node.ranks; ++rank)
    nodes[rank] = static_cast<int>(rank * node.nodes / node.ranks);
  return plan::Spread(nodes);
}

// As it is once the ranks have voted, and have tried every set-up.
plan::Situation situation_on(const JobNode& node, std::optional<Route> forced) {
  std::vector<plan::Ballot> ballots;
  ballots.reserve(node.machine.ranks.size());
  for (const plan::Process& process : node.machine.ranks)
    ballots.push_back({.gpu = node.machine.gpus[process.gpu].uuid, .memory = plan::Memory::device});
  plan::Situation situation{.ranks = node.ranks,
                            .nodes = node.nodes,
                            .most_on_a_node = static_cast<int>(ballots.size()),
                            .tally = add_up(ballots)};
  const plan::Fabric fabric = fabric_of(node.machine);
  if (node.nodes == 1) {
    situation.fabric = fabric;
  } else {
    situation.tally.add(add_up(ballots));
  }

  const auto rule_out = [&](Facility facility, plan::Reason reason) {
    situation.unavailable[index_of(facility)] = reason;
  };
  if (gpu_ring(node.machine).empty()) rule_out(Facility::ring, plan::kNoRing);
  if (fabric == plan::Fabric::partial) {
    for (const Facility facility : {Facility::mesh, Facility::node_buffers, Facility::node_scratch})
      rule_out(facility, plan::kNoMesh);
  }
  if (forced == Route::nccl && situation.tally.gpu_shared)
    rule_out(Facility::nccl, plan::kNcclRefusesSharing);
  if (!node.has_nccl) {
    for (const Facility facility : {Facility::nccl, Facility::leaders_nccl})
      rule_out(facility, plan::kNoNccl);
  }
  return situation;
}

// One kind of call, at any size.
struct Question {
  plan::Situation situation;
  runtime::Gate gate;
  const Settings& settings;
  const plan::Tuning& tuning;

  plan::Reason no_vote(const plan::Situation& call) const {
    if (const plan::Reason reason = plan::never_votes(call)) return reason;
    if (call.nodes == 1) return nullptr;
    return runtime::Gate(gate).no_vote(call.bytes, call.blocking, true,
                                       settings.thread_multiple.value_or(true));
  }

  Verdict at(std::int64_t size) const {
    if (!settings.enable) return {Route::pmpi, "PMPIACCEL_ENABLE is off"};
    plan::Situation call = situation;
    call.tally.largest = size;
    call.bytes = call.collective == Collective::allreduce ? size : 0;
    call.no_vote = no_vote(call);
    if (call.no_vote != nullptr) call.tally = {};
    const std::optional<Route> forced = settings.forced_routes[index_of(call.collective)];
    const plan::Choice choice = choose(
        call, {forced, tuning.route_for(call.collective, call.ranks, call.nodes, call.size())});

    Verdict verdict{.reason = choice.reason->text,
                    .in_place_of = choice.fell_back ? forced : std::nullopt};
    if (choice.algorithm != nullptr && !(choice.fell_back && settings.strict))
      verdict.route = choice.algorithm->route;
    for (const auto& [route, objection] : consider(call)) {
      if (route != verdict.route)
        verdict.others.emplace_back(route, objection != nullptr ? objection->text : "");
    }
    return verdict;
  }

  // Adds each range that begins after `low` and no later than `high`.
  void bisect(std::int64_t low, std::int64_t high, std::vector<SizeRange>& ranges) const {
    Verdict verdict = at(high);
    if (verdict == ranges.back().verdict) return;
    if (high == low + 1) return ranges.push_back({high, std::move(verdict)});
    const std::int64_t middle = low + (high - low) / 2;
    bisect(low, middle, ranges);
    bisect(middle, high, ranges);
  }

  // Bisection would miss a range between two alike, so it starts from every likely bound.
  std::vector<SizeRange> ranges() const {
    std::set<std::int64_t> sizes;
    for (std::int64_t size = 2; size <= kLargestBytes; size *= 2) sizes.insert(size);
    for (const auto& [scope, table] : tuning.tables()) {
      if (scope.collective != situation.collective) continue;
      for (const plan::Tuning::Range& range : table) {
        if (range.from > 2) sizes.insert({range.from - 1, range.from});
      }
    }
    std::vector<SizeRange> found{{1, at(1)}};
    for (std::int64_t low = 1; const std::int64_t size : sizes)
      bisect(std::exchange(low, size), size, found);
    return found;
  }
};

}  // namespace

std::vector<CallRoutes> routes_of(const JobNode& node, const KindOfReduction& reduction,
                                  const Settings& settings, const plan::Tuning& tuning) {
  if (node.labels.empty()) return {};
  const plan::Spread spread = spread_of(node);
  std::vector<CallRoutes> calls;
  for (const auto& [name, collective, blocking] : kCalls) {
    plan::Situation situation = situation_on(node, settings.forced_routes[index_of(collective)]);
    situation.collective = collective;
    situation.blocking = blocking;
    if (collective == Collective::allreduce) {
      situation.kernels_reduce = reduction.kernels_reduce;
      situation.nccl_reduces = reduction.nccl_reduces;
      situation.ordered = settings.reproducible && reduction.rounds;
    }
    const Question question{situation, {collective, spread, settings, tuning}, settings, tuning};
    calls.push_back({name, collective, question.ranges()});
  }
  return calls;
}

}  // namespace pmpiaccel::command
