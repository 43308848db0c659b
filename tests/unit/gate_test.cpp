#include "runtime/gate.h"

#include <criterion/criterion.h>

namespace pmpiaccel::runtime {
namespace {

constexpr std::int64_t kFrom = plan::across_nodes_from_bytes(Collective::allreduce);
constexpr plan::Tally kOnHost{.any_host = true};

// For four ranks on two nodes.
Gate gate_for(Collective collective, std::optional<Route> forced = {},
              plan::Tuning::Table table = {}) {
  Settings settings;
  settings.forced_routes[index_of(collective)] = forced;
  plan::Tuning tuning;
  if (!table.empty()) tuning.set({collective, 4, 2}, std::move(table));
  return {collective, plan::Spread(std::array{0, 0, 1, 1}), settings, tuning};
}

bool votes(Gate& gate, std::int64_t bytes, bool on_device = false) {
  return gate.no_vote(bytes, true, on_device, false) == nullptr;
}

// Returns how many calls passed before the next vote.
int calls_before_a_vote(Gate& gate, bool on_device = false) {
  int calls = 0;
  while (!votes(gate, kFrom, on_device)) cr_assert_lt(++calls, 1000);
  return calls;
}

Gate after_host_votes(int count, std::optional<Route> forced = {}) {
  Gate gate = gate_for(Collective::allreduce, forced);
  for (int vote = 0; vote < count; ++vote) {
    calls_before_a_vote(gate);
    gate.learn(kOnHost);
  }
  return gate;
}

}  // namespace

Test(gate, an_allreduce_votes_from_the_threshold_and_an_alltoallv_always) {
  Gate allreduce = gate_for(Collective::allreduce);
  cr_assert(allreduce.lets_pass(kFrom - 1) && !allreduce.lets_pass(kFrom));
  cr_assert_eq(allreduce.no_vote(kFrom - 1, false, true, true), plan::kSmallAcrossNodes);
  cr_assert(votes(allreduce, kFrom));
  Gate alltoallv = gate_for(Collective::alltoallv);
  cr_assert(votes(alltoallv, 0));
  Gate unset;
  cr_assert(!votes(unset, kFrom));
}

Test(gate, a_nonblocking_call_votes_only_if_a_thread_may_call_the_mpi) {
  Gate gate = gate_for(Collective::allreduce);
  cr_assert_null(gate.no_vote(kFrom, false, true, true));
  cr_assert_not_null(gate.no_vote(kFrom, false, true, false));
}

Test(gate, a_forced_route_moves_the_threshold_only_if_it_crosses_nodes) {
  Gate staged = gate_for(Collective::allreduce, Route::staged);
  cr_assert(!votes(staged, INT64_MAX - 1));
  Gate bcube = gate_for(Collective::allreduce, Route::bcube);
  cr_assert(votes(bcube, 1));
  Gate ring = gate_for(Collective::allreduce, Route::ring);
  cr_assert(!votes(ring, kFrom - 1) && votes(ring, kFrom));
}

Test(gate, a_tuning_table_moves_the_threshold) {
  Gate lower = gate_for(Collective::allreduce, {}, {{100, Route::nccl}});
  cr_assert(!votes(lower, 99) && votes(lower, 100));
  Gate higher = gate_for(Collective::allreduce, {}, {{0, Route::staged}, {4 * kFrom, {}}});
  cr_assert(!votes(higher, 4 * kFrom - 1) && votes(higher, 4 * kFrom));
  Gate never = gate_for(Collective::alltoallv, {}, {{0, Route::staged}});
  cr_assert(!votes(never, 0));
  // Only the vote finds an Alltoallv's size.
  Gate large = gate_for(Collective::alltoallv, {}, {{0, Route::staged}, {kFrom, Route::nccl}});
  cr_assert(votes(large, 0));
}

Test(gate, votes_on_host_memory_become_rare) {
  Gate gate = after_host_votes(15);
  for (const int skipped : {0, 1, 2, 4, 8, 16, 32, 64, 64}) {
    cr_assert_eq(calls_before_a_vote(gate), skipped);
    gate.learn(kOnHost);
  }
  Gate forced = after_host_votes(30, Route::nccl);
  cr_assert_eq(calls_before_a_vote(forced), 0);
}

Test(gate, only_blocking_calls_that_would_vote_count_as_skipped) {
  Gate gate = after_host_votes(18);
  cr_assert(gate.lets_pass(kFrom - 1) && !votes(gate, kFrom - 1));
  cr_assert_null(gate.no_vote(kFrom, false, true, true));
  // Ranks with host buffers ask in this way, and must stay in step with the rest.
  cr_assert(gate.lets_pass(kFrom));
  cr_assert_eq(calls_before_a_vote(gate), 3);
  cr_assert(!gate.used_device());
}

Test(gate, a_call_on_device_memory_ends_the_skipping) {
  for (const plan::Tally& tally :
       {plan::Tally{.any_device = true}, plan::Tally{.any_host = true, .used_device = true}}) {
    Gate gate = after_host_votes(30);
    cr_assert_eq(calls_before_a_vote(gate, true), 64);
    cr_assert(gate.used_device());
    gate.learn(tally);
    cr_assert(!gate.used_device());
    for (int vote = 0; vote < 16; ++vote) {
      cr_assert_eq(calls_before_a_vote(gate), 0);
      gate.learn(kOnHost);
    }
  }
}

}  // namespace pmpiaccel::runtime
