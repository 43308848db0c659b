#include "runtime/operation.h"

#include <fmt/format.h>

#include "plan/algorithms.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

using plan::Memory;

const char* kind_of(const BufferArgument& buffer) {
  return buffer.location ? gpu::name_of(buffer.location->kind) : "no";
}

}  // namespace

Operation::Operation(Job& job, Team& team, CallArguments arguments)
    : job_(job),
      team_(team.shared_from_this()),
      name_(arguments.name),
      started_(job.ledger.start()),
      call_{.collective = arguments.collective,
            .blocking = arguments.blocking,
            .in_place = !arguments.send,
            .rank = team.inter ? -1 : team.rank,
            .ranks = team.peers},
      operands_{.comm = arguments.comm,
                .op = arguments.op,
                .blocking = arguments.blocking,
                .in_place = !arguments.send},
      entry_(arguments.entry) {
  log(LogLevel::debug, "{} from {} memory to {} memory", name_,
      kind_of(arguments.send ? *arguments.send : arguments.recv), kind_of(arguments.recv));
  if (const auto reduction = arguments.reduction) {
    operands_.reduction = *reduction;
    call_.kernels_reduce = true;
    call_.nccl_reduces = gpu::nccl_reduces(*reduction);
    call_.reduction_id = 1 + std::bit_cast<std::uint16_t>(*reduction);
  }
  // Peers may be counting on this rank's vote, so a failure is kept for that.
  try {
    describe(std::move(arguments.recv), call_.recv, operands_.recv);
    if (arguments.send) {
      describe(std::move(*arguments.send), call_.send, operands_.send);
    } else {
      call_.send = call_.recv;
      operands_.send = operands_.recv;
    }
    const auto& send_context = operands_.send.context;
    context_ =
        call_.memory() == Memory::none ? job.resources->contexts.current() : operands_.context();
    call_.two_gpus = send_context && send_context != context_;
    situation_ = situation_of(call_);
  } catch (...) {
    error_ = std::current_exception();
  }
  situation_.no_vote = arguments.no_vote;
  task_ = run();
}

void Operation::describe(BufferArgument argument, plan::Buffer& buffer,
                         exec::Operands::Buffer& operand) {
  const Shape& shape = argument.shape;
  const bool on_device = argument.location && argument.location->on_device();
  operand = {reinterpret_cast<std::uintptr_t>(argument.address), shape.type};
  buffer.blocks = std::move(argument.blocks);
  // The MPI moves host memory, so only the size of its elements matters here.
  buffer.layout = on_device || shape.predefined != nullptr
                      ? job_.datatypes.layout(shape)
                      : std::make_shared<plan::Layout>(shape.size);
  if (!on_device) {
    buffer.memory = argument.location ? Memory::host : Memory::none;
    return;
  }
  buffer.memory = Memory::device;
  operand.context = job_.resources->contexts.of(*argument.location);
  order_after(operand.context);
  if (shape.span == shape.size) return;
  const auto used = std::ranges::find_if(buffer.blocks, &plan::Block::count);
  for (const auto& part :
       job_.datatypes.device_parts(argument.address, used->displacement, shape)) {
    order_after(job_.resources->contexts.of(part));
  }
}

void Operation::order_after(const std::shared_ptr<gpu::Context>& context) {
  for (const auto& [seen, marker] : application_work_) {
    if (seen == context) return;
  }
  application_work_.emplace_back(context, context->mark_application_work(job_.settings.order));
}

bool Operation::poll() noexcept {
  if (finished()) return true;
  try {
    if (!task_.poll()) return false;
  } catch (...) {
    error_ = std::current_exception();
  }
  executor_.reset();
  turn_.reset();
  finished_.store(true, std::memory_order_release);
  return true;
}

exec::Task Operation::run() {
  for (auto& work : application_work_) {
    try {
      co_await exec::until([&] { return work.second.passed(); });
    } catch (const Error&) {
      error_ = std::current_exception();
    }
  }
  if (entry_) co_await agree();
  if (error_ || situation_.tally.failed) {
    if (turn_) turn_->end();
    if (error_) co_return;
    throw Error("another rank's GPU has failed");
  }

  const bool moves_device_data = call_.send.memory == Memory::device ||
                                 call_.recv.memory == Memory::device || situation_.tally.any_device;
  // A nonblocking reduction can be ours with host memory on every rank. No route is forced on it.
  const auto forced =
      moves_device_data ? job_.settings.forced_routes[index_of(call_.collective)] : std::nullopt;
  const bool no_data = !moves_device_data && call_.collective == Collective::alltoallv;
  plan::Choice choice{};
  bool refused = false;
  do {
    choice = no_data ? plan::choose_for_no_data() : choose(situation_, forced);
    refused = choice.fell_back && job_.settings.strict;
    if (choice.algorithm == nullptr || (refused && turn_)) break;
    if (choice.algorithm->waits_on_gpu) co_await connect(*choice.algorithm);
  } while (situation_.unavailable[index_of(choice.algorithm->route)] != nullptr);

  // Without a vote, peers may be in the MPI's call, so even a refused call must be made.
  if (choice.algorithm != nullptr && !(refused && turn_)) {
    plan::Schedule schedule = choice.algorithm->build(call_, situation_.tally);
    if (refused) discard_result(schedule);
    executor_.emplace(*job_.resources, operands_, turn_ ? &*turn_ : nullptr);
    co_await executor_->run(schedule);
  } else if (turn_) {
    turn_->end();
  }
  if (refused) {
    throw Error(fmt::format("PMPIACCEL_STRICT is set and {} can't serve the call: {}",
                            name_of(*forced), choice.reason));
  }
  if (choice.algorithm == nullptr) throw Error(choice.reason);
  if (job_.ledger.enabled()) {
    job_.ledger.record(name_, choice.algorithm->route, choice.reason, call_.send.total_bytes(),
                       started_);
  }
}

exec::Task Operation::agree() {
  exec::Lane& lane = entry_->track->lane;
  if (!call_.blocking) co_await exec::until([&] { return lane.calls_ended + 1 == entry_->call; });
  std::optional<Verdict> verdict;
  co_await team_->board->vote(*entry_, ballot(), situation_.bytes, verdict);
  if (!verdict) {
    situation_.no_vote = plan::kSomeOnHost;
    co_return;
  }
  situation_.tally = verdict->tally;
  co_await exec::until([&] { return lane.node().is_turn_of(verdict->ticket); });
  turn_.emplace(lane, verdict->epoch);
}

plan::Ballot Operation::ballot() const {
  if (error_) return {.failed = true};
  const auto id_of = [this](const exec::Link* link) {
    return link != nullptr && link->context == context_ ? link->id : 0;
  };
  plan::Ballot ballot = ballot_for(call_);
  ballot.gpu = context_ ? context_->name().uuid_hash : 0;
  ballot.ring_link = id_of(entry_->track->lane.ring.get());
  ballot.nccl_link = id_of(entry_->track->lane.nccl.get());
  return ballot;
}

// Leaves a link in the lane or, on all ranks alike, notes why the route is unavailable.
exec::Task Operation::connect(const plan::Algorithm& algorithm) {
  exec::Lane& lane = turn_->lane();
  const bool ring = algorithm.route == Route::ring;
  if (!(ring ? situation_.tally.ring_ready : situation_.tally.nccl_ready)) {
    // Set-up is slow, and not for the call that starts a nonblocking operation.
    if (!call_.blocking) co_await exec::next_poll();
    exec::Task connecting = ring ? job_.resources->rings.connect(*turn_, context_, lane.ring)
                                 : job_.resources->nccl.connect(*turn_, context_, lane.nccl);
    co_await std::move(connecting);
  }
  situation_.unavailable[index_of(algorithm.route)] =
      ring ? lane.ring->failure : lane.nccl->failure;
}

}  // namespace pmpiaccel::runtime
