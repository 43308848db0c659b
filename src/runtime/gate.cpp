#include "runtime/gate.h"

#include <algorithm>

namespace pmpiaccel::runtime {
namespace {

// So that a program which mixes host and device calls never has one of the second kind staged.
constexpr unsigned kHostVotesBeforeSkipping = 16;
constexpr unsigned kMostSkipsLog2 = 6;

}  // namespace

Gate::Gate(Collective collective, const plan::Spread& spread, const Settings& settings,
           const plan::Tuning& tuning) {
  const std::optional<Route> forced = settings.forced_routes[index_of(collective)];
  if (forced == Route::staged) {
    below_ = plan::kForced;
  } else if (forced && plan::crosses_nodes(*forced, collective)) {
    votes_from_ = 0;
    may_skip_ = false;
  } else if (const auto from = tuning.first_size_not_staged(
                 collective, static_cast<int>(spread.ranks().size()), spread.nodes(),
                 plan::across_nodes_from_bytes(collective))) {
    votes_from_ = has_common_size(collective) ? *from : 0;
  }
}

plan::Reason Gate::no_vote(std::int64_t bytes, bool blocking, bool on_device,
                           bool threads_may_call_mpi) {
  if (is_below(bytes)) return below_;
  if (!blocking) {
    return threads_may_call_mpi ? nullptr : plan::kNeedsThreads;
  }
  if (!lets_pass(bytes)) return nullptr;
  used_device_ |= on_device;
  return plan::kLatelyOnHost;
}

void Gate::learn(const plan::Tally& tally) {
  used_device_ = false;
  if (!may_skip_ || tally.used_device || (tally.any_device && !tally.any_host)) {
    host_votes_ = 0;
    return;
  }
  host_votes_ = std::min(host_votes_ + 1, kHostVotesBeforeSkipping + kMostSkipsLog2);
  if (host_votes_ >= kHostVotesBeforeSkipping) {
    skips_left_ = 1U << (host_votes_ - kHostVotesBeforeSkipping);
  }
}

}  // namespace pmpiaccel::runtime
