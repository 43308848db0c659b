#include "plan/selector.h"

#include <algorithm>

#include "plan/algorithm_table.h"

namespace pmpiaccel::plan {
namespace {

// If any rank is in place, the leader takes a part in pieces no longer than its displacement.
bool shifts_too_little(Block part) {
  constexpr std::int64_t kMostPieces = 4;
  return part.displacement > 0 && part.count > kMostPieces * part.displacement;
}

Reason refusal(const Algorithm& algorithm, const Situation& call) {
  if (const Reason reason = algorithm.refuses(call)) return reason;
  for (Facilities left = algorithm.facilities; left != 0; left &= left - 1) {
    if (const Reason reason = call.unavailable[index_of(first_of(left))]) return reason;
  }
  return nullptr;
}

// Only a forced route may run kernels that wait for peers on a shared GPU, where each wait takes a
// whole time slice.
Reason objection(const Algorithm& algorithm, const Situation& call) {
  if (const Reason reason = refusal(algorithm, call)) return reason;
  constexpr Facilities kWaiting = set_of(Facility::ring, Facility::mesh, Facility::nccl);
  const bool slow = call.tally.gpu_shared && (algorithm.facilities & kWaiting) != 0;
  return slow ? kSomeShare : nullptr;
}

template <class Objection>
Choice choose_route(const Situation& call, Route route, Reason why, Objection objects) {
  Reason last = route == Route::pmpi ? kNotPmpi : kNotInRoute;
  for (const Algorithm& algorithm : algorithms()) {
    if (!algorithm.has(call.collective) || algorithm.route != route) continue;
    const Reason reason = objects(algorithm, call);
    if (reason == nullptr) return {&algorithm, why, false};
    // A row for another layout must not hide what the machine lacks.
    using enum Explanation::Source;
    if (last->source != machine || reason->source != layout) last = reason;
  }
  return {nullptr, last, true};
}

// The reason is why the first choice was refused, if it was.
Choice choose_freely(const Situation& call) {
  Reason first = nullptr;
  for (const Algorithm& algorithm : algorithms()) {
    if (!algorithm.has(call.collective) || algorithm.unsuited(call) != nullptr) continue;
    const Reason reason = objection(algorithm, call);
    if (reason == nullptr) return {&algorithm, first != nullptr ? first : algorithm.purpose, false};
    if (first == nullptr) first = reason;
  }
  return {nullptr, call.ordered && call.no_vote != nullptr ? gathered_refuses(call) : first, false};
}

Choice choose_unforced(const Situation& call, std::optional<Route> tuned) {
  if (!tuned) return choose_freely(call);
  const Choice choice = choose_route(call, *tuned, kTuned, objection);
  return choice.algorithm != nullptr ? choice : choose_freely(call);
}

}  // namespace

void Situation::rule_out_failed() {
  for (Facilities left = tally.tried & tally.unusable; left != 0; left &= left - 1)
    unavailable[index_of(first_of(left))] = kFailedElsewhere;
}

Situation situation_of(const Call& call) {
  return {.collective = call.collective,
          .blocking = call.blocking,
          .shifts = std::ranges::any_of(call.parts, shifts_too_little),
          .ranks = call.ranks,
          .nodes = call.spread != nullptr ? call.spread->nodes() : 1,
          .most_on_a_node = call.spread != nullptr ? call.spread->most_on_a_node() : call.ranks,
          .bytes = reduces(call.collective) ? call.send.bytes(0) : 0,
          .kernels_reduce = call.kernels_reduce,
          .nccl_reduces = call.nccl_reduces,
          .ordered = call.ordered};
}

Choice choose(const Situation& situation, Wishes wishes) {
  if (!wishes.forced) return choose_unforced(situation, wishes.tuned);
  Choice choice = choose_route(situation, *wishes.forced, kForced, refusal);
  if (choice.fell_back) choice.algorithm = choose_unforced(situation, wishes.tuned).algorithm;
  return choice;
}

Choice choose_without_vote(Reason reason, std::optional<Route> forced) {
  static constexpr Algorithm kStaged{.route = Route::staged};
  if (forced == Route::staged) return {&kStaged, kForced, false};
  return {&kStaged, forced == Route::pmpi ? kNotPmpi : reason, forced.has_value()};
}

Choice choose_for_no_data(const Situation& situation) {
  static constexpr Algorithm kWithMpi{.route = Route::pmpi};
  static constexpr Algorithm kNothing{.route = Route::pmpi, .build = [](const Call&, const Tally&) {
                                        return Schedule{.steps = {EndTurn{}}};
                                      }};
  const bool with_mpi = situation.no_vote != nullptr || (situation.nodes > 1 && situation.blocking);
  return {with_mpi ? &kWithMpi : &kNothing, kNoData, false};
}

std::vector<Considered> consider(const Situation& situation) {
  std::vector<Considered> all;
  for (const Algorithm& algorithm : algorithms()) {
    const auto seen = [&] { return std::ranges::count(all, algorithm.route, &Considered::route); };
    if (!algorithm.has(situation.collective) || seen() > 0) continue;
    // A route that could serve lacks only `auto`'s favour.
    const Choice possible = choose_route(situation, algorithm.route, nullptr, objection);
    const Choice wanted = choose_route(situation, algorithm.route, nullptr,
                                       [](const Algorithm& other, const Situation& call) {
                                         const Reason reason = objection(other, call);
                                         return reason != nullptr ? reason : other.unsuited(call);
                                       });
    Reason reason = possible.reason;
    if (possible.algorithm != nullptr && wanted.algorithm == nullptr) {
      reason = possible.algorithm->unsuited(situation);
    }
    all.push_back({algorithm.route, reason});
  }
  const auto staged = std::ranges::find(all, Route::staged, &Considered::route);
  std::rotate(staged, staged + 1, all.end());
  return all;
}

bool has_route(Collective collective, Route route) {
  return std::ranges::any_of(algorithms(), [=](const Algorithm& algorithm) {
    return algorithm.route == route && algorithm.has(collective);
  });
}

bool crosses_nodes(Route route, Collective collective) {
  const Situation plain{.collective = collective,
                        .ranks = 2,
                        .nodes = 2,
                        .kernels_reduce = true,
                        .nccl_reduces = true};
  const Algorithm* algorithm = choose_route(plain, route, nullptr, refusal).algorithm;
  return algorithm != nullptr && !algorithm->is_the_mpis();
}

}  // namespace pmpiaccel::plan
