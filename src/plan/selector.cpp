#include "plan/selector.h"

namespace pmpiaccel::plan {
namespace {

// Refusals

Reason needs_agreement(const Situation& call) {
  if (call.collective == Collective::allreduce && !call.kernels_reduce) return kNoKernel;
  if (call.no_vote != nullptr) return call.no_vote;
  return call.tally.matched ? nullptr : "the ranks' sizes or operations don't match";
}

Reason needs_device_memory(const Situation& call) {
  if (const Reason reason = needs_agreement(call)) return reason;
  if (call.tally.any_host) return kSomeOnHost;
  if (!call.tally.dense) return "a datatype has gaps or is out of order";
  const bool split = call.collective == Collective::alltoallv && call.tally.two_gpus;
  return split ? "a rank's two buffers are on different GPUs" : nullptr;
}

Reason needs_any_order(const Situation& call) {
  return call.ordered ? "PMPIACCEL_REPRODUCIBLE needs a sum in rank order" : nullptr;
}

Reason needs_mesh(const Situation& call) {
  if (const Reason reason = needs_device_memory(call)) return reason;
  return call.ranks <= kMaxMeshRanks ? nullptr : "more than 16 ranks";
}

Reason needs_one_gpu(const Situation& call) {
  if (const Reason reason = needs_device_memory(call)) return reason;
  if (call.tally.leader < 0) return "the ranks are not all on one GPU";
  return call.ranks <= kMaxSharedRanks ? nullptr : "more than 64 ranks";
}

Reason needs_tiny(const Situation& call) {
  if (const Reason reason = needs_one_gpu(call)) return reason;
  return call.tally.largest <= kTinyUpToBytes ? nullptr : "too large for the CPU";
}

Reason ring_refuses(const Situation& call) {
  if (const Reason reason = needs_device_memory(call)) return reason;
  return needs_any_order(call);
}

Reason nccl_refuses(const Situation& call) {
  if (const Reason reason = ring_refuses(call)) return reason;
  if (call.tally.misaligned) return "a buffer is not aligned to its elements, as NCCL needs";
  const bool lacks = call.collective == Collective::allreduce && !call.nccl_reduces;
  return lacks ? "NCCL lacks this type or operation" : nullptr;
}

// Once a nonblocking call has returned, it is too late to start the MPI's.
Reason needs_mpi(const Situation& call) {
  return call.blocking || call.no_vote != nullptr ? nullptr : "the call has already returned";
}

Reason gathered_refuses(const Situation& call) {
  if (!call.ordered) return "no order is needed";
  if (call.blocking || call.bytes <= (std::int64_t{1} << 30) / call.ranks) return needs_mpi(call);
  return "PMPIACCEL_REPRODUCIBLE would gather more than 1 GiB for a nonblocking call";
}

Reason segmented_refuses(const Situation& call) {
  const bool all_alike = call.no_vote == nullptr && call.tally.matched && call.tally.dense;
  if (!all_alike || !call.blocking || call.kernels_reduce) return kNoKernel;
  return needs_any_order(call);
}

Reason whole_refuses(const Situation& call) {
  if (const Reason reason = needs_any_order(call)) return reason;
  return needs_mpi(call);
}

// Preferences

bool always(const Situation& /*call*/) { return true; }
bool one_gpu(const Situation& call) { return call.tally.leader >= 0; }
bool small(const Situation& call) { return call.bytes <= kOneshotUpToBytesTimesRanks / call.ranks; }
bool medium(const Situation& call) { return call.bytes <= kTwoshotUpToBytes; }
bool too_small_for_nccl(const Situation& call) { return call.bytes <= kRingUpToBytes; }
bool ordered(const Situation& call) { return call.ordered; }

template <Route By>
Schedule allreduce_by(const Call& call, const Tally& /*tally*/) {
  return device_allreduce(By, call);
}

constexpr std::optional<Collective> kBoth;
constexpr Collective kAllreduce = Collective::allreduce;
constexpr Collective kAlltoallv = Collective::alltoallv;
constexpr Reason kOnOneGpu = "all ranks on one GPU";
constexpr Reason kLarge = "large message";
constexpr Reason kNoGpuRoute = "no GPU route";

// `auto` takes the first row that suits and doesn't refuse; a forced route, its first that doesn't
// refuse.
// clang-format off
constexpr Algorithm kAlgorithms[] = {
  {kBoth,      Route::shared,  Facility::shared_buffers, one_gpu,            kOnOneGpu,              needs_one_gpu,     on_shared_buffers},
  {kBoth,      Route::shared,  Facility::none,           one_gpu,            kOnOneGpu,              needs_tiny,        through_windows},
  {kBoth,      Route::shared,  Facility::shared_scratch, one_gpu,            kOnOneGpu,              needs_one_gpu,     through_scratch},
  {kAllreduce, Route::oneshot, Facility::mesh,           small,              "small message",        needs_mesh,        allreduce_by<Route::oneshot>},
  {kAllreduce, Route::twoshot, Facility::mesh,           medium,             "medium message",       needs_mesh,        allreduce_by<Route::twoshot>},
  {kAlltoallv, Route::direct,  Facility::mesh,           always,             "one rank on each GPU", needs_mesh,        direct_alltoallv},
  {kAllreduce, Route::ring,    Facility::ring,           too_small_for_nccl, "small message",        ring_refuses,      allreduce_by<Route::ring>},
  {kAllreduce, Route::nccl,    Facility::nccl,           always,             kLarge,                 nccl_refuses,      allreduce_by<Route::nccl>},
  {kAlltoallv, Route::nccl,    Facility::nccl,           always,             "one rank on each GPU", nccl_refuses,      nccl_alltoallv},
  {kAllreduce, Route::ring,    Facility::ring,           always,             kLarge,                 ring_refuses,      allreduce_by<Route::ring>},
  {kAllreduce, Route::twoshot, Facility::mesh,           always,             kLarge,                 needs_mesh,        allreduce_by<Route::twoshot>},
  {kBoth,      Route::staged,  Facility::none,           always,             kNoGpuRoute,            needs_agreement,   through_windows},
  {kAllreduce, Route::staged,  Facility::none,           ordered,            kNoGpuRoute,            gathered_refuses,  gathered_allreduce},
  {kAllreduce, Route::staged,  Facility::none,           always,             kNoGpuRoute,            segmented_refuses, segmented_allreduce},
  {kAllreduce, Route::staged,  Facility::none,           always,             kNoGpuRoute,            whole_refuses,     whole_allreduce},
  {kAlltoallv, Route::staged,  Facility::none,           always,             kNoGpuRoute,            whole_refuses,     whole_alltoallv},
};
// clang-format on

bool has(const Algorithm& algorithm, const Situation& call) {
  return algorithm.collective.value_or(call.collective) == call.collective;
}

Reason refusal(const Algorithm& algorithm, const Situation& call) {
  if (const Reason reason = algorithm.refuses(call)) return reason;
  return call.unavailable[index_of(algorithm.facility)];
}

Choice choose_forced(const Situation& call, Route route) {
  Reason last_refusal = route == Route::pmpi
                            ? "pmpi can't take device memory"
                            : "the route in PMPIACCEL_ROUTE doesn't have this call";
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!has(algorithm, call) || algorithm.route != route) continue;
    last_refusal = refusal(algorithm, call);
    if (last_refusal == nullptr) return {&algorithm, "asked for by PMPIACCEL_ROUTE", false};
  }
  return {nullptr, last_refusal, true};
}

// The reason is why the first choice was refused, if it was.
Choice choose_freely(const Situation& call) {
  Reason first_refusal = nullptr;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!has(algorithm, call) || !algorithm.suits(call)) continue;
    Reason reason = refusal(algorithm, call);
    // A link's kernels wait for peers, which takes a whole time slice on a shared GPU.
    if (reason == nullptr && index_of(algorithm.facility) < kLinkKinds && call.tally.gpu_shared) {
      reason = "some ranks share a GPU";
    }
    if (reason == nullptr) {
      return {&algorithm, first_refusal != nullptr ? first_refusal : algorithm.purpose, false};
    }
    if (first_refusal == nullptr) first_refusal = reason;
  }
  return {nullptr, call.ordered && call.no_vote != nullptr ? gathered_refuses(call) : first_refusal,
          false};
}

}  // namespace

Situation situation_of(const Call& call) {
  return {.collective = call.collective,
          .blocking = call.blocking,
          .ranks = call.ranks,
          .bytes = call.collective == Collective::allreduce ? call.recv.bytes(0) : 0,
          .kernels_reduce = call.kernels_reduce,
          .nccl_reduces = call.nccl_reduces,
          .ordered = call.ordered};
}

Choice choose(const Situation& situation, std::optional<Route> forced) {
  if (!forced) return choose_freely(situation);
  Choice choice = choose_forced(situation, *forced);
  if (choice.fell_back) choice.algorithm = choose_freely(situation).algorithm;
  return choice;
}

Choice choose_for_no_data(const Situation& situation) {
  static constexpr Algorithm kWithMpi{
      .route = Route::pmpi, .facility = Facility::none, .build = whole_alltoallv};
  static constexpr Algorithm kNothing{
      .route = Route::pmpi, .facility = Facility::none, .build = [](const Call&, const Tally&) {
        return Schedule{.steps = {EndTurn{}}};
      }};
  return {situation.no_vote != nullptr ? &kWithMpi : &kNothing, kNoData, false};
}

}  // namespace pmpiaccel::plan
