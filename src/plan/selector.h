// Chooses an algorithm, from facts that are the same on every rank that has voted.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "plan/algorithms.h"
#include "plan/fabric.h"
#include "plan/reasons.h"

namespace pmpiaccel::plan {

// The limits of the kernels.
constexpr int kMaxMeshRanks = 16;
constexpr int kMaxSharedRanks = 64;

// The thresholds of `auto` on one node: the largest reduction for each route.
struct Thresholds {
  std::int64_t oneshot_times_ranks;
  std::int64_t twoshot;
  std::int64_t ring;
};
// By Fabric. The first two send over every pair, so a slow pair holds them up where a ring avoids
// it.
constexpr Thresholds kThresholds[] = {{256 << 10, 4 << 20, 1 << 20},
                                      {128 << 10, 1 << 20, 4 << 20},
                                      {64 << 10, 256 << 10, 4 << 20},
                                      {0, 0, 4 << 20}};
// Up to this, ranks that share a GPU reduce on the CPU sooner than go through scratch.
constexpr std::int64_t kTinyUpToBytes = 16 << 10;
// One rank's kernel sends a Bcast to all peers, where NCCL passes it on.
constexpr std::int64_t kDirectBcastUpToBytesTimesPeers = 4 << 20;
// Across nodes, anything smaller is staged into the MPI's call.
constexpr std::int64_t across_nodes_from_bytes(Collective collective) {
  return reduces(collective) || collective == Collective::bcast ? 256 << 10 : 16 << 10;
}
// `netring` sends 2N messages to `bcube`'s 2 log N, but only to its neighbours.
constexpr std::int64_t kNetringFromBytesPerRank = 4 << 20;

struct Situation {
  Collective collective{};
  bool blocking = true;
  bool shifts = false;  // a reduce-scatter's part is much longer than all before it
  int ranks = 1;
  // Of those that vote.
  int nodes = 1;
  int most_on_a_node = 1;
  std::int64_t bytes = 0;  // of a reduction
  bool kernels_reduce = false;
  bool nccl_reduces = false;
  bool ordered = false;
  Fabric fabric = Fabric::nvlink;  // until the survey tells; only for one node
  // Why the ranks have not all voted. A peer may then be in the MPI's own call.
  Reason no_vote = nullptr;
  Tally tally;
  // Why a facility could not be set up.
  std::array<Reason, kFacilities> unavailable{};

  // What thresholds and tuning tables go by.
  std::int64_t size() const { return reduces(collective) ? bytes : tally.largest; }
  // Makes unavailable what the tally says has failed.
  void rule_out_failed();
};

Situation situation_of(const Call& call);

// Why a vote could lead to nothing but what a call gets without one; null if it could. Goes only by
// what is the same on every rank.
constexpr Reason never_votes(const Situation& call) {
  if (call.nodes > 1 && call.ordered) return kNeedsRankOrder;
  if (!reduces(call.collective) || call.kernels_reduce) return nullptr;
  const bool in_segments = call.collective == Collective::allreduce && call.nodes == 1 &&
                           call.blocking && call.bytes >= 2 * kPipelineBytes;
  return in_segments ? nullptr : kNoKernel;
}

struct Algorithm {
  bool (*has)(Collective);
  Route route;
  Facilities facilities;
  // Why `auto` doesn't want it for this call; and for the report, why it does.
  Reason (*unsuited)(const Situation&);
  Reason purpose;
  // Why it can't serve.
  Reason (*refuses)(const Situation&);
  // Null if it only stages into the call that a rank with host buffers makes.
  Schedule (*build)(const Call&, const Tally&);

  bool is_the_mpis() const { return build == nullptr; }
};

// Routes that go before `auto`'s, where they can serve.
struct Wishes {
  std::optional<Route> forced;
  std::optional<Route> tuned;
};

struct Choice {
  const Algorithm* algorithm;  // null if nothing can serve
  Reason reason;
  bool fell_back;  // the forced route refused, for `reason`
};

Choice choose(const Situation& situation, Wishes wishes);

// For a call that is the MPI's own, for `reason`.
Choice choose_without_vote(Reason reason, std::optional<Route> forced);

// For a rank that has no bytes in an exchange, when no other rank has voted with any.
Choice choose_for_no_data(const Situation& situation);

// Why `auto` passes over a route: the objection to the algorithm of it that came nearest to being
// taken. Null if there is none, so that only an earlier route keeps it out.
struct Considered {
  Route route;
  Reason objection;
};
// For each route that has the collective, in `auto`'s order.
std::vector<Considered> consider(const Situation& situation);

bool has_route(Collective collective, Route route);

// Whether the route can serve any call across nodes by other means than the MPI's own call.
bool crosses_nodes(Route route, Collective collective);

}  // namespace pmpiaccel::plan
