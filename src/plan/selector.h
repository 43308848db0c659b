// Chooses an algorithm, from facts that are the same on every rank that has voted.
#pragma once

#include <array>
#include <optional>

#include "plan/algorithms.h"

namespace pmpiaccel::plan {

// A static text for the report; null for "no objection".
using Reason = const char*;

constexpr Reason kSomeOnHost = "not every buffer of every rank is device memory";
constexpr Reason kNoData = "no data";
constexpr Reason kNoKernel = "no GPU kernel has this type and operation";

struct Situation {
  Collective collective{};
  bool blocking = true;
  int ranks = 1;
  std::int64_t bytes = 0;  // of a reduction
  bool kernels_reduce = false;
  bool nccl_reduces = false;
  // Why the ranks have not all voted. A peer may then be in the MPI's own call.
  Reason no_vote = nullptr;
  Tally tally;
  // Why a route could not be set up.
  std::array<Reason, kRouteNames.size()> unavailable{};
};

Situation situation_of(const Call& call);

// Whether a vote could lead to anything but the MPI's own call. The same on every rank.
constexpr bool allreduce_votes(bool blocking, bool kernels_reduce, std::int64_t bytes) {
  return kernels_reduce || (blocking && bytes >= 2 * kSegmentBytes);
}

struct Algorithm {
  Collective collective;
  Route route;
  Reason purpose;
  // Why it can't serve.
  Reason (*refuses)(const Situation&);
  // Whether `auto` wants it at this size.
  bool (*suits)(const Situation&);
  // Its kernels wait for peers, which takes a whole time slice on a shared GPU.
  bool waits_on_gpu;
  Schedule (*build)(const Call&, const Tally&);
};

struct Choice {
  const Algorithm* algorithm;  // null if nothing can serve
  Reason reason;
  bool fell_back;  // the forced route refused, for `reason`
};

Choice choose(const Situation& situation, std::optional<Route> forced);
// For a rank that has no bytes in an Alltoallv, when no other rank has voted with any.
Choice choose_for_no_data();

// `auto` takes NCCL from this size on.
constexpr std::int64_t kNcclFromBytes = 1 << 20;

}  // namespace pmpiaccel::plan
