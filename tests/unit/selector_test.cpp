#include "plan/selector.h"

#include "property.h"

namespace pmpiaccel::plan {
namespace {

Situation plain_allreduce(std::int64_t bytes) {
  return {.collective = Collective::allreduce,
          .ranks = 4,
          .bytes = bytes,
          .kernels_reduce = true,
          .nccl_reduces = true,
          .tally = {.any_device = true}};
}

Route automatic(const Situation& situation) { return choose(situation, {}).algorithm->route; }

Situation random_situation() {
  const auto rarely = [] { return between(0, 5) == 0; };
  Situation call{.collective = coin() ? Collective::allreduce : Collective::alltoallv,
                 .ranks = between(1, 16),
                 .bytes = between<std::int64_t>(1, std::int64_t{1} << between(1, 34))};
  if (call.collective == Collective::allreduce) {
    call.blocking = coin();
    call.kernels_reduce = !rarely();
    call.nccl_reduces = call.kernels_reduce && coin();
    if (!allreduce_votes(call.blocking, call.kernels_reduce, call.bytes)) call.no_vote = kNoKernel;
  }
  if (rarely()) call.no_vote = kSomeOnHost;
  if (call.no_vote != nullptr) return call;
  call.tally = {.any_host = !call.blocking && rarely(),
                .any_device = true,
                .dense = call.kernels_reduce || !rarely(),
                .two_gpus = rarely(),
                .gpu_shared = rarely()};
  for (const Route route : {Route::ring, Route::nccl}) {
    if (rarely()) call.unavailable[index_of(route)] = "failed";
  }
  return call;
}

bool could_run(Route route, const Situation& call) {
  if (route == Route::staged) return true;
  if (route == Route::pmpi || call.no_vote || call.tally.any_host || !call.tally.dense ||
      call.unavailable[index_of(route)]) {
    return false;
  }
  if (call.collective == Collective::alltoallv) return route == Route::nccl && !call.tally.two_gpus;
  return route == Route::ring ? call.kernels_reduce : call.nccl_reduces;
}

}  // namespace

Test(selector, auto_on_either_side_of_the_threshold) {
  cr_assert(automatic(plain_allreduce(kNcclFromBytes - 1)) == Route::ring);
  cr_assert(automatic(plain_allreduce(kNcclFromBytes)) == Route::nccl);
  Situation large = plain_allreduce(kNcclFromBytes);
  large.nccl_reduces = false;
  cr_assert(automatic(large) == Route::ring);
}

Test(selector, auto_stages_only_when_no_gpu_route_can_run) {
  check_property([] {
    const Situation call = random_situation();
    const Choice choice = choose(call, {});
    RC_ASSERT(choice.algorithm != nullptr && choice.reason != nullptr && !choice.fell_back);
    RC_ASSERT(choice.algorithm->collective == call.collective);
    RC_ASSERT(could_run(choice.algorithm->route, call));
    const bool on_gpu =
        !call.tally.gpu_shared && (could_run(Route::ring, call) || could_run(Route::nccl, call));
    RC_ASSERT((choice.algorithm->route != Route::staged) == on_gpu);
  });
}

Test(selector, a_forced_route_runs_if_it_can_and_otherwise_auto_decides) {
  check_property([] {
    const Situation call = random_situation();
    const auto forced = static_cast<Route>(between<std::size_t>(0, kRouteNames.size() - 1));
    const Choice choice = choose(call, forced);
    RC_ASSERT(choice.reason != nullptr);
    RC_ASSERT(choice.fell_back == !could_run(forced, call));
    RC_ASSERT(choice.algorithm->route == (choice.fell_back ? automatic(call) : forced));
  });
}

}  // namespace pmpiaccel::plan
