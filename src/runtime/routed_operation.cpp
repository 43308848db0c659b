#include "runtime/routed_operation.h"

#include <fmt/format.h>

#include <bit>

#include "runtime/job.h"

namespace pmpiaccel::runtime {

using plan::Memory;

namespace {

// It lasts as long as the error.
const std::exception& cause_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& failure) {
    return failure;
  }
}

}  // namespace

RoutedOperation::RoutedOperation(Job& job, Team* team, CallArguments&& arguments,
                                 const Routing& routing)
    : Operation(job, team, arguments), track_(routing.admission.track) {
  call_.ordered = routing.ordered;
  if (track_ && team->roster) call_.spread = &team->roster->spread;
  operands_.handed.op = routing.reducer.op;
  if (routing.reducer.known) {
    const kernels::Reduction reduction = operands_.reduction = routing.reducer.reduction;
    call_.kernels_reduce = true;
    call_.nccl_reduces = gpu::nccl_alignment(reduction) != 0;
    call_.reduction_id = 1 + std::bit_cast<std::uint16_t>(reduction);
  }
  try {
    describe(arguments, true);
  } catch (...) {
    description_error_ = std::current_exception();  // peers count on this rank's vote
    if (!track_) {
      end_job_if_peers_wait(description_error_);
      throw;
    }
    // Otherwise only the buffers' contexts are missing, and the call may be made again.
    if (!call_.send.layout) return;
  }
  before_vote_ = situation_of(call_);
  if (track_) described_ = ballot_for(call_);
  before_vote_.no_vote = routing.admission.no_vote;
  if (operands_.mode == Mode::persistent && !track_) {
    // The MPI's persistent request must be made now, in order with the other ranks'.
    situation_ = before_vote_;
    const plan::Choice choice = choose(situation_);
    if (choice.algorithm == nullptr) throw Error(choice.reason->text);
    or_end_job([&] { plan_with(choice); });
  }
}

void RoutedOperation::repeat_on(const Buffers& buffers) {
  try {
    bind(buffers.send.whereabouts(), buffers.recv.whereabouts());
    description_error_ = nullptr;
  } catch (...) {
    description_error_ = std::current_exception();
  }
}

void RoutedOperation::start(const std::shared_ptr<Operation>& self) {
  begin(description_error_);
  entry_.show("waiting");
  situation_ = before_vote_;
  voted_ = owes_mpi_call_ = false;
  awaited_turn_.reset();
  awaited_vote_.reset();
  passed_on_ = nullptr;
  next_roll_call_.reset();
  set_task(run());
  if (!track_) {
    if (!call_.blocking) wait_until_mpi_has_started();
    return;
  }
  call_number_ = ++track_->calls;
  if (track_->lanes.node != nullptr) track_->lanes.node->note_call(call_number_);
  try {
    if (call_.memory() == Memory::none) operands_.context = resources_.contexts.current();
  } catch (const Error&) {
    error_ = std::current_exception();
  }
  if (call_.blocking) return;
  // A large call is worth overlapping from its first moment.
  job_.progress->calls.submit(track_.get(), self, !error_ && call_.send.total_bytes() >= 1 << 20);
}

// Halting the node makes this call's waits throw, and those of its peers.
void RoutedOperation::keep_watch() {
  const bool timed_out = has_timed_out();
  if (!track_) return;
  const exec::NodeLane* near = track_->lanes.node;
  const exec::Node& node = *resources_.node;
  if (timed_out && !node.halted()) {
    std::string late = near != nullptr ? near->who_is_late(call_number_) : "";
    if (late.empty()) late = voted_ ? "all ranks had arrived" : "a rank on another node was late";
    node.halt(fmt::format("{}: {}", watch_->expiry(), late));
  }
  constexpr unsigned kPollsPerLook = 64;
  if (near == nullptr || ++idle_polls_ % kPollsPerLook != 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (next_roll_call_ && now < *next_roll_call_) return;
  if (!std::exchange(next_roll_call_, now + std::chrono::seconds(1))) return;
  for (const int member : near->members()) node.halt_if_dead(member);
}

exec::Task RoutedOperation::run() {
  if (!track_) {
    co_await exec::until([this] { return application_work_is_done(); });
  } else {
    const exec::Lane& lane = track_->lanes.everyone();
    co_await lane.node().unless_halted([&] {
      return application_work_is_done() && (call_.blocking || lane.calls_ended + 1 == call_number_);
    });
    prepare_to_vote();
    std::optional<Verdict> verdict;
    awaited_vote_ = track_->announced_as;
    co_await track_->vote(call_number_, ballot(), *this, verdict);
    awaited_vote_.reset();
    note(verdict);
    if (verdict && verdict->has_turn) {
      awaited_turn_ = verdict->ticket;
      co_await lane.node().unless_halted([&] { return lane.node().is_turn_of(verdict->ticket); });
      awaited_turn_.reset();
      turn_.emplace(track_->lanes, verdict->epoch, verdict->all_idle, verdict->tally.cut_off);
    }
  }
  if (situation_.tally.failed) co_await share_failure();
  owes_mpi_call_ = situation_.no_vote != nullptr;
  if (error_) co_return;
  // Without a turn, peers may be in the MPI's call, so even a refused call must be made.
  plan::Choice choice = choose(situation_);
  while (choice.algorithm != nullptr && !(turn_ && is_refused(choice))) {
    if (choice.algorithm->is_the_mpis()) {
      passed_on_ = choice.reason;
      break;
    }
    const plan::Facilities lacking = choice.algorithm->facilities & ~situation_.tally.tried;
    if (lacking == 0) {
      entry_.show(name_of(choice.algorithm->route));
      plan_with(choice);
      owes_mpi_call_ = false;
      co_await executor_->run(turn_ ? &*turn_ : nullptr);
      break;
    }
    const Provisions needs = provisions();
    if (needs.set_up_at_once(plan::first_of(lacking))) continue;
    entry_.show("set-up");
    co_await needs.set_up(plan::first_of(lacking), *turn_);
    choice = choose(situation_);
  }
  if (turn_) turn_->end();
  owes_mpi_call_ = false;
  if (passed_on_ == nullptr) conclude(choice);
}

void RoutedOperation::prepare_to_vote() const {
  const auto [near, network] = track_->lanes;
  if (near != nullptr) near->note_vote(call_number_);
  // Blocking calls on host memory must go on after a halt, and across nodes they may have to vote.
  const bool heeds_halt = network == nullptr || !call_.blocking || uses_device();
  if (network != nullptr) network->heed_halt(heeds_halt);
  if (heeds_halt) resources_.node->throw_if_halted();
}

// Any rank's error handler may end the job, so all learn the cause before the first returns.
exec::Task RoutedOperation::share_failure() {
  exec::Lane& lane = track_->lanes.everyone();
  const std::uint8_t has_failed = error_ != nullptr;
  std::vector<std::uint8_t> failures;
  co_await lane.all_gather(has_failed, failures);
  std::array<char, 240> text{};
  if (std::ranges::find(failures, 1) - failures.begin() == lane.rank()) {
    fmt::format_to_n(text.data(), text.size() - 1, "rank {} failed before the call began: {}",
                     job_.world_rank, cause_of(error_).what());
  }
  co_await lane.unite(text);
  if (turn_) turn_->end();
  if (!error_) throw Error(text.data());
}

// Peers count on the rest of a call that still has its turn.
void RoutedOperation::release() {
  if (error_ && turn_ && turn_->held()) turn_->fail(cause_of(error_));
  turn_.reset();
}

bool RoutedOperation::is_misaligned() const {
  if (!call_.nccl_reduces) return false;
  const std::uintptr_t used = (call_.send.memory != Memory::none ? operands_.send.address : 0) |
                              (call_.recv.memory != Memory::none ? operands_.recv.address : 0);
  return used % gpu::nccl_alignment(operands_.reduction) != 0;
}

plan::Ballot RoutedOperation::ballot() {
  if (error_) return {.failed = true};
  plan::Ballot ballot = described_;
  ballot.two_gpus = call_.two_gpus;
  ballot.misaligned = is_misaligned();
  ballot.gpu = operands_.context ? operands_.context->name().uuid_hash : 0;
  ballot.finished_calls = resources_.node->finished_calls();
  if (const Gate* gate = blocking_gate()) ballot.used_device = gate->used_device();
  provisions().declare(ballot);
  return ballot;
}

Gate* RoutedOperation::blocking_gate() const {
  if (call_.spread == nullptr || !call_.blocking) return nullptr;
  return &team_->gates[index_of(call_.collective)];
}

bool RoutedOperation::needs_turn(const plan::Tally& tally) const {
  if (!call_.blocking) return true;
  if (tally.failed) return false;
  plan::Situation situation = before_vote_;
  situation.tally = tally;
  situation.rule_out_failed();
  const plan::Algorithm* algorithm = choose(situation).algorithm;
  return algorithm == nullptr || !algorithm->is_the_mpis();
}

void RoutedOperation::note(const std::optional<Verdict>& verdict) {
  voted_ = true;
  entry_.note_vote(verdict.has_value());
  if (!verdict) {
    situation_.no_vote = plan::kSomeOnHost;
    return;
  }
  situation_.tally = verdict->tally;
  provisions().note_tally();
  if (Gate* gate = blocking_gate()) gate->learn(verdict->tally);
}

plan::Choice RoutedOperation::choose(const plan::Situation& situation) const {
  const plan::Tally& tally = situation.tally;
  if (call_.memory() == Memory::none && !tally.any_device && !tally.any_host) {
    return choose_for_no_data(situation);
  }
  // Users choose routes for device memory.
  const bool on_device = situation.no_vote == nullptr ? tally.any_device : uses_device();
  return plan::choose(situation, on_device ? wishes(situation.size()) : plan::Wishes{});
}

void RoutedOperation::plan_with(const plan::Choice& choice) {
  const bool in_levels = choice.algorithm->route == Route::hierarchical;
  if (!in_levels) call_.gpu_leaders.clear();
  const Grounds wanted{choice.algorithm, in_levels ? provisions().find_leaders() : 0,
                       situation_.tally, call_.two_gpus, is_refused(choice)};
  if (executor_ && planned_for_ == wanted) return;
  plan::Schedule schedule = choice.algorithm->build(call_, situation_.tally);
  if (wanted.refused) discard_result(schedule);
  executor_.emplace(resources_, call_, operands_, std::move(schedule));
  planned_for_ = wanted;
}

}  // namespace pmpiaccel::runtime
