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

// The limits of the kernels.
constexpr int kMaxMeshRanks = 16;
constexpr int kMaxSharedRanks = 64;

// The thresholds of `auto`.
constexpr std::int64_t kOneshotUpToBytesTimesRanks = 256 << 10;
constexpr std::int64_t kTwoshotUpToBytes = 4 << 20;
constexpr std::int64_t kRingUpToBytes = 1 << 20;
// Below this, `shared` reduces on the CPU sooner than go through scratch.
constexpr std::int64_t kTinyUpToBytes = 16 << 10;

struct Situation {
  Collective collective{};
  bool blocking = true;
  int ranks = 1;
  std::int64_t bytes = 0;  // of a reduction
  bool kernels_reduce = false;
  bool nccl_reduces = false;
  bool ordered = false;
  // Why the ranks have not all voted. A peer may then be in the MPI's own call.
  Reason no_vote = nullptr;
  Tally tally;
  // Why a facility could not be set up.
  std::array<Reason, kFacilities> unavailable{};
};

Situation situation_of(const Call& call);

// Whether a vote could lead to anything but the MPI's own call. The same on every rank.
constexpr bool allreduce_votes(bool blocking, bool kernels_reduce, std::int64_t bytes) {
  return kernels_reduce || (blocking && bytes >= 2 * kSegmentBytes);
}

struct Algorithm {
  std::optional<Collective> collective;  // empty for both
  Route route;
  Facility facility;
  // Whether `auto` wants it for this call, and for the report, why.
  bool (*suits)(const Situation&);
  Reason purpose;
  // Why it can't serve.
  Reason (*refuses)(const Situation&);
  Schedule (*build)(const Call&, const Tally&);
};

struct Choice {
  const Algorithm* algorithm;  // null if nothing can serve
  Reason reason;
  bool fell_back;  // the forced route refused, for `reason`
};

Choice choose(const Situation& situation, std::optional<Route> forced);
// For a rank that has no bytes in an Alltoallv, when no other rank has voted with any.
Choice choose_for_no_data(const Situation& situation);

}  // namespace pmpiaccel::plan
