// A collective call that the library does itself, from the vote to the result.
#pragma once

#include "runtime/operation.h"
#include "runtime/provisions.h"

namespace pmpiaccel::runtime {

struct Routing {
  Admission admission;  // only a reproducible sum may lack a track
  Reducer reducer;
  bool ordered;
};

class RoutedOperation final : public Operation, private Voter {
 public:
  RoutedOperation(Job& job, Team* team, CallArguments&& arguments, const Routing& routing);

  // For a call that has finished: makes it the same call on other buffers.
  void repeat_on(const Buffers& buffers);
  void start(const std::shared_ptr<Operation>& self) override;
  std::optional<exec::Ticket> awaited_turn() const override { return awaited_turn_; }
  std::optional<std::uint32_t> awaited_vote() const override { return awaited_vote_; }
  bool runs_by_itself() const override { return track_ != nullptr; }
  bool is_voting_across_nodes() const override { return call_.spread != nullptr && !voted_; }

  // Of a blocking call that has finished: why it has done nothing, and is to be the MPI's own.
  plan::Reason passed_on() const { return passed_on_; }
  bool sizes_differ() const { return !situation_.tally.matched(); }

 private:
  exec::Task run();
  void keep_watch() override;
  void release() override;
  void prepare_to_vote() const;
  exec::Task share_failure();
  bool is_misaligned() const;
  plan::Ballot ballot();
  Gate* blocking_gate() const;
  void note(const std::optional<Verdict>& verdict);
  bool needs_turn(const plan::Tally& tally) const override;
  Provisions provisions() { return {resources_, track_->lanes, call_, operands_, situation_}; }
  plan::Choice choose(const plan::Situation& situation) const;
  void plan_with(const plan::Choice& choice);

  std::shared_ptr<Track> track_;
  plan::Situation before_vote_;
  plan::Ballot described_;  // what is the same in each start
  std::exception_ptr description_error_;
  // A call that is started again keeps its plan for as long as these stay the same.
  struct Grounds {
    const plan::Algorithm* algorithm;
    std::uint64_t gpu_leaders;
    plan::Tally tally;
    bool two_gpus;
    bool refused;
    bool operator==(const Grounds&) const = default;
  } planned_for_{};

  // Of one start.
  std::uint64_t call_number_ = 0;
  bool voted_ = false;
  std::optional<exec::Ticket> awaited_turn_;
  std::optional<std::uint32_t> awaited_vote_;
  unsigned idle_polls_ = 0;
  std::optional<std::chrono::steady_clock::time_point> next_roll_call_;
  plan::Reason passed_on_ = nullptr;
  plan::Situation situation_;
  std::optional<exec::Turn> turn_;
};

}  // namespace pmpiaccel::runtime
