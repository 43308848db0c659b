#include "plan/selector.h"

#include <algorithm>

#include "property.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::int64_t kLargeBytes = 1 << 30;
constexpr std::int64_t kAllreduceCrosses = across_nodes_from_bytes(Collective::allreduce);
constexpr std::int64_t kBlockCrosses = across_nodes_from_bytes(Collective::alltoallv);

Situation plain_allreduce(int ranks, std::int64_t bytes, int nodes = 1) {
  return {.collective = Collective::allreduce,
          .ranks = ranks,
          .nodes = nodes,
          .most_on_a_node = ranks / nodes,
          .bytes = bytes,
          .kernels_reduce = true,
          .nccl_reduces = true,
          .tally = {.largest = bytes, .any_device = true}};
}

Situation plain_alltoallv(int ranks, std::int64_t largest, int nodes) {
  return {.collective = Collective::alltoallv,
          .ranks = ranks,
          .nodes = nodes,
          .most_on_a_node = ranks / nodes,
          .tally = {.largest = largest, .any_device = true}};
}

Situation without(Situation call, Facility facility) {
  call.unavailable[index_of(facility)] = kNcclFailed;
  return call;
}

Situation sharing(Situation call) {
  call.tally.gpu_shared = true;
  return call;
}

Situation nonblocking(Situation call) {
  call.blocking = false;
  return call;
}

const Algorithm& automatic(const Situation& call) { return *choose(call, {}).algorithm; }

bool uses(const Algorithm& algorithm, Facility facility) {
  return (algorithm.facilities & set_of(facility)) != 0;
}

Route random_route() { return static_cast<Route>(between<std::size_t>(0, kRouteNames.size() - 1)); }

Wishes random_wishes() {
  return {coin() ? std::optional(random_route()) : std::nullopt,
          coin() ? std::optional(random_route()) : std::nullopt};
}

bool rarely() { return between(0, 5) == 0; }

// As the runtime has it. A nonblocking reduction never votes without a kernel.
Situation random_situation() {
  Situation call{.collective = coin() ? Collective::allreduce : random_collective(),
                 .blocking = coin(),
                 .nodes = coin() ? 1 : between(2, 4),
                 .most_on_a_node = between(1, rarely() ? 80 : 16)};
  call.ranks = between(call.most_on_a_node + call.nodes - 1, call.most_on_a_node * call.nodes);
  const auto largest = between<std::int64_t>(1, std::int64_t{1} << between(8, 28));
  call.shifts = call.collective == Collective::reduce_scatter && coin();
  if (reduces(call.collective)) {
    call.bytes = largest;
    call.kernels_reduce = !rarely();
    call.nccl_reduces = call.kernels_reduce && coin();
    call.ordered = rarely() && largest * call.ranks <= kLargeBytes;
    call.no_vote = never_votes(call);
  }
  if (rarely()) call.no_vote = kSomeOnHost;
  if (call.no_vote != nullptr) return call;
  call.tally = {.largest = largest,
                .any_host = rarely(),
                .any_device = true,
                .any_in_place = coin(),
                .dense = call.kernels_reduce || !rarely(),
                .two_gpus = rarely(),
                .misaligned = call.nccl_reduces && rarely(),
                .gpu_shared = call.most_on_a_node > 1 && coin(),
                .cut_off = call.nodes > 1 && between(0, 11) == 0};
  if (call.nodes == 1) {
    call.fabric = static_cast<Fabric>(between(0, 3));
    if (call.tally.gpu_shared && !call.tally.two_gpus && coin()) call.tally.leader = 0;
  }
  for (Reason& reason : call.unavailable) reason = rarely() ? kNcclFailed : nullptr;
  return call;
}

bool has(const Situation& call, Facility facility) {
  return call.unavailable[index_of(facility)] == nullptr;
}

bool suits_nccl(const Situation& call) {
  return (!reduces(call.collective) || call.nccl_reduces) && !call.tally.misaligned;
}

bool hierarchy_could_run(const Situation& call) {
  if (call.ordered || call.most_on_a_node > 64 || !has(call, Facility::survey)) return false;
  if (call.nodes > 1 && multicasts(call.collective)) return false;
  // The levels work in the receive buffer, which must have room for the whole result.
  const bool has_room = call.collective == Collective::allreduce || !reduces(call.collective);
  const auto maps = [&](Facility buffers, Facility scratch) {
    return has(call, scratch) || (has(call, buffers) && has_room && !call.tally.two_gpus);
  };
  if (call.fabric != Fabric::partial && maps(Facility::node_buffers, Facility::node_scratch)) {
    return true;
  }
  if (!reduces(call.collective)) {
    return call.nodes > 1 && !call.tally.gpu_shared && call.most_on_a_node <= 16 &&
           has(call, Facility::mesh);
  }
  return call.tally.gpu_shared && suits_nccl(call) && has(call, Facility::leaders_nccl) &&
         (call.nodes > 1 ? maps(Facility::gpu_buffers, Facility::gpu_scratch)
                         : has(call, Facility::gpu_scratch));
}

// What the manual says of each route.
bool could_run(Route route, const Situation& call) {
  const bool reduces = pmpiaccel::reduces(call.collective);
  const bool allreduce = call.collective == Collective::allreduce;
  if (route == Route::staged) return true;
  if (call.no_vote || call.tally.any_host || call.tally.cut_off || !call.tally.dense ||
      (reduces && !call.kernels_reduce) || (!allreduce && call.tally.two_gpus)) {
    return false;
  }
  const bool surveyed_node = call.nodes == 1 && has(call, Facility::survey);
  switch (route) {
    case Route::shared:
      return call.tally.leader >= 0 && call.ranks <= 64 &&
             ((has(call, Facility::shared_buffers) && !(call.shifts && call.tally.any_in_place)) ||
              has(call, Facility::shared_scratch) || call.tally.largest <= kTinyUpToBytes);
    case Route::oneshot:
    case Route::twoshot:
    case Route::direct:
      return reduces != (route == Route::direct) && surveyed_node && call.ranks <= 16 &&
             call.fabric != Fabric::partial && has(call, Facility::mesh);
    case Route::ring:
      return reduces && surveyed_node && !call.ordered && has(call, Facility::ring);
    case Route::nccl:
      return suits_nccl(call) && !call.ordered && has(call, Facility::nccl);
    case Route::hierarchical:
      return hierarchy_could_run(call);
    case Route::netring:
    case Route::bcube:
      return allreduce && call.nodes > 1 && !call.ordered && has(call, Facility::kernels);
    default:
      return false;
  }
}

bool auto_could_take_a_gpu_route(const Situation& call) {
  const bool across = call.nodes > 1;
  const bool small = call.size() < across_nodes_from_bytes(call.collective);
  if (across && small && call.blocking) return false;
  const bool levels_pay = across ? call.most_on_a_node > 1
                                 : call.tally.gpu_shared && call.tally.leader < 0 &&
                                       call.tally.largest > kTinyUpToBytes;
  bool found = could_run(Route::shared, call) || could_run(Route::netring, call) ||
               (levels_pay && could_run(Route::hierarchical, call));
  for (const Route route : {Route::twoshot, Route::direct, Route::ring, Route::nccl}) {
    found |= !call.tally.gpu_shared && could_run(route, call);
  }
  return found;
}

Reason objection_to(Route route, const Situation& call) {
  const std::vector<Considered> all = consider(call);
  const auto found = std::ranges::find(all, route, &Considered::route);
  cr_assert(found != all.end());
  return found->objection;
}

}  // namespace

Test(selector, auto_on_either_side_of_each_fabrics_thresholds) {
  for (const Fabric fabric : {Fabric::nvlink, Fabric::pcie, Fabric::uneven, Fabric::partial}) {
    const auto [oneshot_times_ranks, twoshot, ring] = kThresholds[index_of(fabric)];
    const auto route = [&](int ranks, std::int64_t bytes, bool has_mesh = true) {
      Situation call = plain_allreduce(ranks, bytes);
      call.fabric = fabric;
      return automatic(has_mesh ? call : without(call, Facility::mesh)).route;
    };
    cr_assert(route(8, ring, false) == Route::ring);
    cr_assert(route(8, ring + 1, false) == Route::nccl);
    cr_assert(route(8, std::max(twoshot, ring) + 1) == Route::nccl);
    if (fabric == Fabric::partial) {
      cr_assert(route(2, 1) == Route::ring);
      continue;
    }
    for (const int ranks : {2, 8, 12}) {
      cr_assert(route(ranks, oneshot_times_ranks / ranks) == Route::oneshot);
      cr_assert(route(ranks, oneshot_times_ranks / ranks + 1) == Route::twoshot);
    }
    cr_assert(route(8, twoshot) == Route::twoshot);
    cr_assert(route(8, twoshot + 1) == (ring > twoshot ? Route::ring : Route::nccl));
  }
}

Test(selector, auto_on_either_side_of_the_kernels_limits) {
  cr_assert(automatic(plain_allreduce(16, 8)).route == Route::oneshot);
  cr_assert(automatic(plain_allreduce(17, 8)).route == Route::ring);

  Situation unmappable = without(plain_allreduce(4, kTinyUpToBytes), Facility::shared_buffers);
  unmappable.tally.leader = 0;
  cr_assert(automatic(unmappable).build == through_windows &&
            automatic(unmappable).route == Route::shared);
  ++unmappable.tally.largest;
  cr_assert(automatic(unmappable).build == through_scratch);
}

Test(selector, a_large_message_that_nccl_cannot_take) {
  Situation call = plain_allreduce(8, 1 << 30);
  call.nccl_reduces = false;
  cr_assert(automatic(call).route == Route::ring);
  call.ordered = true;
  cr_assert(automatic(call).route == Route::twoshot);
}

Test(selector, shared_gpus_on_one_node) {
  cr_assert(automatic(sharing(plain_allreduce(8, kTinyUpToBytes))).route == Route::staged);
  Situation call = sharing(plain_allreduce(8, kTinyUpToBytes + 1));
  cr_assert(uses(automatic(call), Facility::node_buffers));
  cr_assert(uses(automatic(without(call, Facility::node_buffers)), Facility::node_scratch));
  call.fabric = Fabric::partial;
  cr_assert(uses(automatic(call), Facility::leaders_nccl));
}

Test(selector, allreduce_across_nodes) {
  const Situation small = plain_allreduce(8, kAllreduceCrosses - 1, 2);
  cr_assert(automatic(small).is_the_mpis());
  cr_assert(automatic(nonblocking(small)).route == Route::nccl);
  Situation call = plain_allreduce(8, kAllreduceCrosses, 2);
  cr_assert(automatic(call).route == Route::nccl);
  cr_assert(uses(automatic(without(call, Facility::nccl)), Facility::node_buffers));

  // Each in turn, as the one before fails.
  call = sharing(call);
  for (const Facility facility : {Facility::gpu_buffers, Facility::gpu_scratch,
                                  Facility::node_buffers, Facility::node_scratch}) {
    cr_assert(automatic(call).route == Route::hierarchical && uses(automatic(call), facility));
    call = without(call, facility);
  }
  cr_assert(automatic(call).route == Route::bcube);
  call = without(call, Facility::kernels);
  cr_assert(automatic(call).is_the_mpis());
  cr_assert(automatic(nonblocking(call)).build == through_messages);
}

Test(selector, one_rank_on_each_node_without_nccl) {
  for (const int ranks : {2, 7, 1000}) {
    const auto route = [&](std::int64_t bytes) {
      return automatic(without(plain_allreduce(ranks, bytes, ranks), Facility::nccl)).route;
    };
    cr_assert(route(kNetringFromBytesPerRank * ranks - 1) == Route::bcube);
    cr_assert(route(kNetringFromBytesPerRank * ranks) == Route::netring);
  }
}

Test(selector, alltoallv_across_nodes) {
  cr_assert(automatic(plain_alltoallv(8, kBlockCrosses - 1, 2)).is_the_mpis());
  cr_assert(automatic(nonblocking(plain_alltoallv(8, 1, 2))).route == Route::nccl);
  const Situation call = plain_alltoallv(8, kBlockCrosses, 2);
  cr_assert(automatic(call).route == Route::nccl);
  cr_assert(automatic(without(call, Facility::nccl)).build == direct_exchange);
  cr_assert(automatic(sharing(call)).build == hierarchical_exchange);
  cr_assert(automatic(without(sharing(call), Facility::node_buffers)).build == through_scratch);
  const Situation alone = without(plain_alltoallv(8, kLargeBytes, 8), Facility::nccl);
  cr_assert(automatic(alone).is_the_mpis());
  cr_assert(automatic(nonblocking(alone)).build == through_messages);
}

Test(selector, a_large_bcast_goes_to_nccl_if_that_is_there) {
  Situation call = plain_alltoallv(5, kDirectBcastUpToBytesTimesPeers / 4, 1);
  call.collective = Collective::bcast;
  cr_assert(automatic(call).route == Route::direct);
  ++call.tally.largest;
  cr_assert(automatic(call).route == Route::nccl);
  cr_assert(automatic(without(call, Facility::nccl)).route == Route::direct);
}

Test(selector, auto_stages_only_when_no_gpu_route_can_run) {
  check_property([] {
    const Situation call = random_situation();
    const Choice choice = choose(call, {});
    RC_ASSERT(choice.algorithm != nullptr && choice.reason != nullptr && !choice.fell_back);
    RC_ASSERT(could_run(choice.algorithm->route, call));
    RC_ASSERT((choice.algorithm->route != Route::staged) == auto_could_take_a_gpu_route(call));
    if (!call.ordered) return;
    RC_ASSERT(!choice.algorithm->is_the_mpis() && choice.algorithm->build != segmented_allreduce);
  });
}

Test(selector, a_forced_route_runs_if_it_can_and_otherwise_auto_decides) {
  check_property([] {
    const Situation call = random_situation();
    const Route forced = random_route();
    const Choice choice = choose(call, {forced});
    RC_ASSERT(choice.reason != nullptr);
    RC_ASSERT(choice.fell_back == !could_run(forced, call));
    RC_ASSERT(choice.algorithm->route == (choice.fell_back ? automatic(call).route : forced));
  });
}

Test(selector, a_tuned_route_comes_between_a_forced_one_and_autos) {
  const Situation call = plain_allreduce(8, kLargeBytes, 2);
  cr_assert(choose(call, {.tuned = Route::bcube}).algorithm->route == Route::bcube);
  cr_assert(choose(call, {Route::netring, Route::bcube}).algorithm->route == Route::netring);
  const Choice refused = choose(call, {Route::ring, Route::bcube});
  cr_assert(refused.fell_back && refused.algorithm->route == Route::bcube);
  const Choice passed_over = choose(call, {.tuned = Route::ring});
  cr_assert(!passed_over.fell_back && passed_over.algorithm->route == Route::nccl);
  // Only force puts kernels that wait for each other on one GPU.
  cr_assert(choose(sharing(call), {.tuned = Route::nccl}).algorithm->route == Route::hierarchical);
  cr_assert(choose(sharing(call), {.forced = Route::nccl}).algorithm->route == Route::nccl);
}

Test(selector, the_mpis_own_call_is_made_by_all_or_by_none) {
  check_property([] {
    const Situation call = random_situation();
    const Algorithm* algorithm = choose(call, random_wishes()).algorithm;
    RC_ASSERT(algorithm != nullptr);
    const bool calls_mpi = algorithm->is_the_mpis() || algorithm->build == gathered_reduction ||
                           algorithm->build == segmented_allreduce;
    // Without a vote there is no turn, and a peer with host buffers may be in the MPI's call.
    if (call.no_vote != nullptr) {
      RC_ASSERT((call.ordered ? algorithm->build == gathered_reduction : algorithm->is_the_mpis()));
    } else if (!call.blocking) {
      RC_ASSERT(!calls_mpi);
    }
  });
}

// A blocking call across nodes gets no turn if its tally leads to the MPI's own call. The ranks
// then choose again, knowing which set-ups have failed.
Test(selector, a_call_without_a_turn_stays_the_mpis) {
  check_property([] {
    const Situation call = random_situation();
    const Wishes wishes = random_wishes();
    Situation at_the_vote = call;
    at_the_vote.unavailable = {};
    const bool has_turn = !choose(at_the_vote, wishes).algorithm->is_the_mpis();
    RC_ASSERT(has_turn || choose(call, wishes).algorithm->is_the_mpis());
  });
}

Test(selector, considering_agrees_with_choosing) {
  check_property([] {
    const Situation call = random_situation();
    const std::vector<Considered> all = consider(call);
    RC_ASSERT(all.back().route == Route::staged);
    for (const auto [route, objection] : all) {
      RC_ASSERT(std::ranges::count(all, route, &Considered::route) == 1);
      if (route == automatic(call).route) RC_ASSERT(objection == nullptr);
      if (!could_run(route, call)) RC_ASSERT(objection != nullptr);
    }
  });
}

Test(selector, considering_says_why) {
  const Situation call = without(plain_allreduce(8, kLargeBytes, 2), Facility::nccl);
  cr_assert_eq(objection_to(Route::nccl, call), kNcclFailed);
  cr_assert_eq(objection_to(Route::ring, call), kOnSeveralNodes);
  cr_assert_eq(objection_to(Route::bcube, call), kPastThreshold);
  cr_assert_null(objection_to(Route::netring, call));
  cr_assert_eq(objection_to(Route::nccl, sharing(plain_allreduce(8, kLargeBytes, 2))), kSomeShare);
}

Test(selector, which_routes_cross_nodes) {
  for (std::size_t index = 0; index < kRouteNames.size(); ++index) {
    const auto route = static_cast<Route>(index);
    const bool both = route == Route::nccl || route == Route::hierarchical;
    cr_assert_eq(crosses_nodes(route, Collective::bcast), route == Route::nccl);
    cr_assert_eq(crosses_nodes(route, Collective::reduce), both);
    cr_assert_eq(crosses_nodes(route, Collective::alltoallv), both);
    cr_assert_eq(crosses_nodes(route, Collective::allreduce),
                 both || route == Route::netring || route == Route::bcube);
  }
}

}  // namespace pmpiaccel::plan
