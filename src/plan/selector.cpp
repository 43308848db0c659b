#include "plan/selector.h"

namespace pmpiaccel::plan {
namespace {

constexpr Reason kGpuShared = "ranks share a GPU";

Reason needs_agreement(const Situation& call) {
  if (call.no_vote != nullptr) return call.no_vote;
  return call.tally.matched ? nullptr : "the ranks' sizes or operations don't match";
}

Reason needs_plain_device_memory(const Situation& call) {
  if (const Reason reason = needs_agreement(call)) return reason;
  if (call.tally.any_host) return kSomeOnHost;
  return call.tally.dense ? nullptr : "a datatype has gaps or is out of order";
}

Reason ring_refuses(const Situation& call) {
  return call.kernels_reduce ? needs_plain_device_memory(call) : kNoKernel;
}

Reason nccl_allreduce_refuses(const Situation& call) {
  if (const Reason reason = ring_refuses(call)) return reason;
  return call.nccl_reduces ? nullptr : "NCCL lacks this type or operation";
}

Reason nccl_alltoallv_refuses(const Situation& call) {
  if (const Reason reason = needs_plain_device_memory(call)) return reason;
  return call.tally.two_gpus ? "a rank's two buffers are on different GPUs" : nullptr;
}

Reason window_refuses(const Situation& call) {
  return call.kernels_reduce ? needs_agreement(call) : kNoKernel;
}

// Once a nonblocking call has returned, it is too late to start the MPI's.
Reason whole_refuses(const Situation& call) {
  return call.blocking || call.no_vote != nullptr ? nullptr : "the call has already returned";
}

Reason segmented_refuses(const Situation& call) {
  if (const Reason reason = needs_plain_device_memory(call)) return reason;
  return whole_refuses(call);
}

bool any_size(const Situation& /*call*/) { return true; }
bool small_or_alone(const Situation& call) {
  return call.bytes < kNcclFromBytes || call.ranks == 1;
}

// `auto` takes the first row that suits and doesn't refuse.
// clang-format off
constexpr Algorithm kAlgorithms[] = {
  {Collective::allreduce, Route::ring,   "small message or single rank", ring_refuses,           small_or_alone, true,  ring_allreduce},
  {Collective::allreduce, Route::nccl,   "large message",                nccl_allreduce_refuses, any_size,       true,  nccl_allreduce},
  {Collective::allreduce, Route::ring,   "large message",                ring_refuses,           any_size,       true,  ring_allreduce},
  {Collective::allreduce, Route::staged, "no GPU route",                 window_refuses,         any_size,       false, window_allreduce},
  {Collective::allreduce, Route::staged, "no GPU route",                 segmented_refuses,      any_size,       false, segmented_allreduce},
  {Collective::allreduce, Route::staged, "no GPU route",                 whole_refuses,          any_size,       false, whole_allreduce},
  {Collective::alltoallv, Route::nccl,   "one rank on each GPU",         nccl_alltoallv_refuses, any_size,       true,  nccl_alltoallv},
  {Collective::alltoallv, Route::staged, "no GPU route",                 whole_refuses,          any_size,       false, whole_alltoallv},
};
// clang-format on

Reason refusal(const Algorithm& algorithm, const Situation& call) {
  if (const Reason reason = algorithm.refuses(call)) return reason;
  return call.unavailable[index_of(algorithm.route)];
}

Choice choose_forced(const Situation& call, Route route) {
  Reason first_refusal = nullptr;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (algorithm.collective != call.collective || algorithm.route != route) continue;
    const Reason reason = refusal(algorithm, call);
    if (reason == nullptr) return {&algorithm, "asked for by PMPIACCEL_ROUTE", false};
    if (first_refusal == nullptr) first_refusal = reason;
  }
  if (first_refusal != nullptr) return {nullptr, first_refusal, true};
  return {nullptr,
          route == Route::pmpi ? "pmpi can't take device memory"
                               : "the route in PMPIACCEL_ROUTE doesn't have this call",
          true};
}

Choice choose_freely(const Situation& call) {
  Reason first_refusal = nullptr;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (algorithm.collective != call.collective || !algorithm.suits(call)) continue;
    Reason reason = refusal(algorithm, call);
    if (reason == nullptr && algorithm.waits_on_gpu && call.tally.gpu_shared) reason = kGpuShared;
    if (reason == nullptr) {
      return {&algorithm, first_refusal != nullptr ? first_refusal : algorithm.purpose, false};
    }
    if (first_refusal == nullptr) first_refusal = reason;
  }
  return {nullptr, first_refusal, false};
}

}  // namespace

Situation situation_of(const Call& call) {
  return {.collective = call.collective,
          .blocking = call.blocking,
          .ranks = call.ranks,
          .bytes = call.collective == Collective::allreduce ? call.recv.bytes(0) : 0,
          .kernels_reduce = call.kernels_reduce,
          .nccl_reduces = call.nccl_reduces};
}

Choice choose(const Situation& situation, std::optional<Route> forced) {
  if (!forced) return choose_freely(situation);
  Choice choice = choose_forced(situation, *forced);
  if (choice.fell_back) choice.algorithm = choose_freely(situation).algorithm;
  return choice;
}

Choice choose_for_no_data() {
  static constexpr Algorithm kEmptyCall{
      .collective = Collective::alltoallv, .route = Route::pmpi, .build = whole_alltoallv};
  return {&kEmptyCall, kNoData, false};
}

}  // namespace pmpiaccel::plan
