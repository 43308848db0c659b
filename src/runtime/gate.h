// Decides whether a call across nodes votes. It needs no message, as it goes only by what is the
// same on all ranks.
#pragma once

#include "base/settings.h"
#include "plan/selector.h"
#include "plan/tuning.h"

namespace pmpiaccel::runtime {

// For one collective on one communicator.
class Gate {
 public:
  Gate() = default;
  Gate(Collective collective, const plan::Spread& spread, const Settings& settings,
       const plan::Tuning& tuning);

  bool is_below(std::int64_t bytes) const { return bytes < votes_from_; }
  // Whether a blocking call goes to the MPI with no vote. If not, it has changed nothing. `bytes`
  // is 0 where the ranks have no common size.
  bool lets_pass(std::int64_t bytes) {
    if (is_below(bytes)) return true;
    if (skips_left_ == 0) return false;
    --skips_left_;
    return true;
  }

  // Called once for each call. Why it doesn't vote; null if it does.
  plan::Reason no_vote(std::int64_t bytes, bool blocking, bool on_device,
                       bool threads_may_call_mpi);

  // For a blocking call's ballot, and from its tally.
  bool used_device() const { return used_device_; }
  void learn(const plan::Tally& tally);

 private:
  std::int64_t votes_from_ = INT64_MAX;
  plan::Reason below_ = plan::kSmallAcrossNodes;
  bool may_skip_ = true;
  unsigned host_votes_ = 0;  // in a row
  unsigned skips_left_ = 0;
  bool used_device_ = false;  // since the last vote
};

}  // namespace pmpiaccel::runtime
