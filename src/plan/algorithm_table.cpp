// Each algorithm's restrictions, and where `auto` wants it.
#include "plan/algorithm_table.h"

namespace pmpiaccel::plan {
namespace {

using Check = Reason (*)(const Situation&);

// The first objection.
template <Check... Checks>
Reason all(const Situation& call) {
  Reason reason = nullptr;
  std::ignore = ((reason = Checks(call), reason == nullptr) && ...);
  return reason;
}

constexpr Reason unless(bool holds, Reason reason) { return holds ? nullptr : reason; }
bool reduces(const Situation& call) { return pmpiaccel::reduces(call.collective); }

// Restrictions

Reason agreed(const Situation& call) {
  if (reduces(call) && !call.kernels_reduce) return kNoKernel;
  if (call.no_vote != nullptr) return call.no_vote;
  return unless(call.tally.matched(), kMismatch);
}

Reason on_gpus(const Situation& call) {
  if (const Reason reason = agreed(call)) return reason;
  if (call.tally.any_host) return kSomeOnHost;
  if (call.tally.cut_off) return kCutOff;
  if (!call.tally.dense) return kNotDense;
  return unless(call.collective == Collective::allreduce || !call.tally.two_gpus, kTwoGpus);
}

Reason one_node(const Situation& call) { return unless(call.nodes == 1, kOnSeveralNodes); }
Reason several_nodes(const Situation& call) { return unless(call.nodes > 1, kOnOneNode); }
Reason any_order(const Situation& call) { return unless(!call.ordered, kNeedsRankOrder); }
Reason one_gpu(const Situation& call) { return unless(call.tally.leader >= 0, kOnSeveralGpus); }
Reason some_share(const Situation& call) { return unless(call.tally.gpu_shared, kNoneShare); }
Reason none_share(const Situation& call) { return unless(!call.tally.gpu_shared, kSomeShare); }
Reason all_reach(const Situation& call) { return unless(call.fabric != Fabric::partial, kNoMesh); }
Reason fits_mesh(const Situation& call) {
  return unless(call.most_on_a_node <= kMaxMeshRanks, kPastMesh);
}
Reason fits_leader(const Situation& call) {
  return unless(call.most_on_a_node <= kMaxSharedRanks, kPastLeader);
}
Reason tiny(const Situation& call) {
  return unless(call.tally.largest <= kTinyUpToBytes, kTooLargeForCpu);
}
Reason buffers_together(const Situation& call) { return unless(!call.tally.two_gpus, kTwoGpus); }
Reason no_shift(const Situation& call) {
  return unless(!call.shifts || !call.tally.any_in_place, kShifts);
}
// Each rank would stage the same bytes once for each peer on another node.
Reason no_multicast_across(const Situation& call) {
  return unless(call.nodes == 1 || !multicasts(call.collective), kMpiPassesOn);
}
Reason suits_nccl(const Situation& call) {
  if (call.tally.misaligned) return kMisaligned;
  return unless(!reduces(call) || call.nccl_reduces, kNotInNccl);
}

// Once a nonblocking call has returned, it is too late to start the MPI's.
Reason mpi_can_start(const Situation& call) {
  return unless(call.blocking || call.no_vote != nullptr, kHasReturned);
}
Reason mpi_cannot_start(const Situation& call) { return unless(!call.blocking, kMpiDoesThat); }

Reason segmented_refuses(const Situation& call) {
  const bool all_alike = call.no_vote == nullptr && call.tally.matched() && call.tally.dense;
  if (!all_alike || !call.blocking || call.kernels_reduce) return kNoKernel;
  return any_order(call);
}

constexpr Check kShared = all<on_gpus, one_gpu, fits_leader>;
constexpr Check kMesh = all<on_gpus, one_node, fits_mesh, all_reach>;
constexpr Check kRing = all<on_gpus, one_node, any_order>;
constexpr Check kNccl = all<on_gpus, any_order, suits_nccl>;
constexpr Check kByNccl = all<kNccl, some_share, fits_leader>;
constexpr Check kByNode = all<on_gpus, any_order, fits_leader, all_reach>;
constexpr Check kNetwork = all<on_gpus, several_nodes, any_order>;
constexpr Check kWhole = all<any_order, mpi_can_start>;

// Preferences

const Thresholds& thresholds(const Situation& call) { return kThresholds[index_of(call.fabric)]; }

Reason always(const Situation& /*call*/) { return nullptr; }
Reason small(const Situation& call) {
  return unless(call.bytes <= thresholds(call).oneshot_times_ranks / call.ranks, kPastThreshold);
}
Reason medium(const Situation& call) {
  return unless(call.bytes <= thresholds(call).twoshot, kPastThreshold);
}
Reason below_nccl(const Situation& call) {
  return unless(call.bytes <= thresholds(call).ring, kPastThreshold);
}
Reason small_for_network(const Situation& call) {
  const bool below = call.size() < across_nodes_from_bytes(call.collective);
  return unless(below && call.blocking, kPastThreshold);
}
Reason below_netring(const Situation& call) {
  return unless(call.bytes / call.ranks < kNetringFromBytesPerRank, kPastThreshold);
}
Reason worth_levels(const Situation& call) {
  if (call.nodes > 1) return unless(call.most_on_a_node > 1, kOneRankEach);
  if (call.tally.leader >= 0) return kNoLevels;
  if (const Reason reason = some_share(call)) return reason;
  return unless(call.tally.largest > kTinyUpToBytes, kCpuIsQuicker);
}
Reason few_copies(const Situation& call) {
  const bool many = call.collective == Collective::bcast &&
                    call.tally.largest * (call.ranks - 1) > kDirectBcastUpToBytesTimesPeers;
  return unless(!many, kPastThreshold);
}
Reason fits_windows(const Situation& call) {
  return unless(!call.blocking || !multicasts(call.collective), kMpiCopiesOnce);
}
Reason ordered(const Situation& call) { return unless(call.ordered, kNoOrderNeeded); }

template <Check Wanted>
constexpr Check kOnNode = all<one_node, Wanted>;
template <Check Wanted>
constexpr Check kAcross = all<several_nodes, Wanted>;

template <Route By>
Schedule reduction_by(const Call& call, const Tally& /*tally*/) {
  return device_reduction(By, call);
}

template <bool ByNccl, bool InScratch>
Schedule in_levels(const Call& call, const Tally& /*tally*/) {
  return hierarchical_reduction(call, ByNccl, InScratch);
}

using enum Facility;
using Calls = bool (*)(Collective);
constexpr Calls kAll = [](Collective /*call*/) { return true; };
constexpr Calls kAllreduce = [](Collective call) { return call == Collective::allreduce; };
constexpr Calls kReductions = [](Collective call) { return pmpiaccel::reduces(call); };
constexpr Calls kExchanges = [](Collective call) { return !pmpiaccel::reduces(call); };

// clang-format off
constexpr Algorithm kAlgorithms[] = {
  {kAll,        Route::shared,       set_of(shared_buffers),                    one_gpu,                    kOnOneGpu,         all<kShared, no_shift>,                                    on_shared_buffers},
  {kAll,        Route::shared,       set_of(),                                  one_gpu,                    kOnOneGpu,         all<kShared, tiny>,                                        through_windows},
  {kAll,        Route::shared,       set_of(shared_scratch),                    one_gpu,                    kOnOneGpu,         kShared,                                                   through_scratch},
  {kReductions, Route::oneshot,      set_of(survey, mesh),                      kOnNode<small>,             kSmall,            kMesh,                                                     reduction_by<Route::oneshot>},
  {kReductions, Route::twoshot,      set_of(survey, mesh),                      kOnNode<medium>,            kMedium,           kMesh,                                                     reduction_by<Route::twoshot>},
  {kExchanges,  Route::direct,       set_of(survey, mesh),                      kOnNode<few_copies>,        kApart,            kMesh,                                                     direct_exchange},
  {kReductions, Route::ring,         set_of(survey, ring),                      kOnNode<below_nccl>,        kMedium,           kRing,                                                     reduction_by<Route::ring>},
  {kAll,        Route::staged,       set_of(),                                  kAcross<small_for_network>, kSmallAcrossNodes, kAcross<kWhole>,                                           nullptr},
  {kReductions, Route::nccl,         set_of(nccl),                              always,                     kLarge,            kNccl,                                                     by_nccl},
  {kExchanges,  Route::nccl,         set_of(nccl),                              always,                     kApart,            kNccl,                                                     by_nccl},
  {kExchanges,  Route::direct,       set_of(survey, mesh),                      one_node,                   kApart,            kMesh,                                                     direct_exchange},
  {kReductions, Route::ring,         set_of(survey, ring),                      one_node,                   kLarge,            kRing,                                                     reduction_by<Route::ring>},
  {kReductions, Route::twoshot,      set_of(survey, mesh),                      one_node,                   kLarge,            kMesh,                                                     reduction_by<Route::twoshot>},
  {kAllreduce,  Route::hierarchical, set_of(survey, leaders_nccl, gpu_buffers), worth_levels,               kSharedGpus,       kAcross<all<kByNccl, buffers_together>>,                   in_levels<true, false>},
  {kReductions, Route::hierarchical, set_of(survey, leaders_nccl, gpu_scratch), worth_levels,               kSharedGpus,       kAcross<kByNccl>,                                          in_levels<true, true>},
  {kAllreduce,  Route::hierarchical, set_of(survey, node_buffers),              worth_levels,               kLarge,            all<kByNode, buffers_together>,                            in_levels<false, false>},
  {kReductions, Route::hierarchical, set_of(survey, node_scratch),              worth_levels,               kLarge,            kByNode,                                                   in_levels<false, true>},
  {kReductions, Route::hierarchical, set_of(survey, leaders_nccl, gpu_scratch), worth_levels,               kSharedGpus,       kByNccl,                                                   in_levels<true, true>},
  {kExchanges,  Route::hierarchical, set_of(survey, mesh),                      worth_levels,               kLarge,            all<kNetwork, no_multicast_across, none_share, fits_mesh>, direct_exchange},
  {kExchanges,  Route::hierarchical, set_of(survey, node_buffers),              worth_levels,               kLarge,            all<kByNode, no_multicast_across>,                         hierarchical_exchange},
  {kExchanges,  Route::hierarchical, set_of(survey, node_scratch),              worth_levels,               kLarge,            all<kByNode, no_multicast_across>,                         through_scratch},
  {kAllreduce,  Route::bcube,        set_of(kernels),                           kAcross<below_netring>,     kManyRanks,        kNetwork,                                                  bcube_allreduce},
  {kAllreduce,  Route::netring,      set_of(kernels),                           several_nodes,              kLarge,            kNetwork,                                                  netring_allreduce},
  {kAll,        Route::staged,       set_of(),                                  always,                     kNoGpuRoute,       all<agreed, one_node, fits_windows>,                       through_windows},
  {kAll,        Route::staged,       set_of(),                                  always,                     kNoGpuRoute,       all<agreed, several_nodes, mpi_cannot_start>,              through_messages},
  {kReductions, Route::staged,       set_of(),                                  ordered,                    kNoGpuRoute,       gathered_refuses,                                          gathered_reduction},
  {kAllreduce,  Route::staged,       set_of(),                                  always,                     kNoGpuRoute,       segmented_refuses,                                         segmented_allreduce},
  {kAll,        Route::staged,       set_of(),                                  always,                     kNoGpuRoute,       kWhole,                                                    nullptr},
};
// clang-format on

}  // namespace

std::span<const Algorithm> algorithms() { return kAlgorithms; }

Reason gathered_refuses(const Situation& call) {
  if (const Reason reason = ordered(call)) return reason;
  if (call.blocking || call.bytes <= (std::int64_t{1} << 30) / call.ranks)
    return mpi_can_start(call);
  return kGathersTooMuch;
}

}  // namespace pmpiaccel::plan
