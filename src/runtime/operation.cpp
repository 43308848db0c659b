#include "runtime/operation.h"

#include <fmt/format.h>

#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

using plan::Facility;
using plan::Memory;

const char* kind_of(const BufferArgument& buffer) {
  return buffer.location ? gpu::name_of(buffer.location->kind) : "no";
}

}  // namespace

Operation::Operation(Job& job, Team& team, CallArguments&& arguments)
    : job_(job),
      team_(team.shared_from_this()),
      board_(std::move(arguments.board)),
      name_(arguments.invocation.name),
      call_{.collective = arguments.collective,
            .blocking = arguments.invocation.mode == Mode::blocking,
            .in_place = !arguments.send,
            .rank = team.inter ? -1 : team.rank,
            .ranks = team.peers,
            .ordered = arguments.ordered,
            .scratch_bytes = job.settings.scratch_bytes},
      operands_{.comm = arguments.invocation.comm,
                .op = arguments.op,
                .info = arguments.invocation.info,
                .mode = arguments.invocation.mode,
                .in_place = !arguments.send} {
  log(LogLevel::debug, "{} from {} memory to {} memory", name_,
      kind_of(arguments.send ? *arguments.send : arguments.recv), kind_of(arguments.recv));
  if (const auto reduction = arguments.reduction) {
    operands_.reduction = *reduction;
    call_.kernels_reduce = true;
    const std::size_t alignment = gpu::nccl_alignment(*reduction);
    const auto suits_nccl = [&](const BufferArgument& buffer) {
      return reinterpret_cast<std::uintptr_t>(buffer.address) % alignment == 0;
    };
    call_.nccl_reduces = alignment != 0;
    call_.misaligned =
        call_.nccl_reduces && !(suits_nccl(arguments.recv) &&
                                suits_nccl(arguments.send ? *arguments.send : arguments.recv));
    call_.reduction_id = 1 + std::bit_cast<std::uint16_t>(*reduction);
  }
  try {
    describe(arguments.recv, call_.recv, operands_.recv);
    if (arguments.send) {
      describe(*arguments.send, call_.send, operands_.send);
    } else {
      call_.send = call_.recv;
      operands_.send = operands_.recv;
    }
  } catch (...) {
    if (!board_) throw;
    description_error_ = std::current_exception();  // peers count on this rank's vote
    return;
  }
  operands_.context = operands_.recv.context ? operands_.recv.context : operands_.send.context;
  call_.two_gpus = operands_.send.context && operands_.send.context != operands_.context;
  before_vote_ = situation_of(call_);
  before_vote_.no_vote = arguments.no_vote;

  if (operands_.mode == Mode::persistent && !board_) {
    // The MPI's persistent request must be made now, in order with the other ranks'.
    situation_ = before_vote_;
    const plan::Choice choice = choose();
    if (choice.algorithm == nullptr) throw Error(choice.reason);
    plan_with(choice);
  }
}

void Operation::describe(BufferArgument& argument, plan::Buffer& buffer,
                         exec::Operands::Buffer& operand) {
  const Shape& shape = argument.shape;
  const bool on_device = argument.location && argument.location->on_device();
  operand.address = reinterpret_cast<std::uintptr_t>(argument.address);
  operand.type = shape.type;
  buffer.blocks = std::move(argument.blocks);
  // Where the MPI moves the bytes, or there are none, only the size of the elements matters.
  buffer.layout = on_device || shape.predefined != nullptr || (board_ && argument.location)
                      ? job_.datatypes.layout(shape)
                      : std::make_shared<plan::Layout>(shape.size);
  if (!argument.location) return;
  buffer.memory = on_device ? Memory::device : Memory::host;
  if (!on_device) return;

  const auto& other = operands_.recv.context;
  operand.context = other && other->ref().handle == argument.location->context
                        ? other
                        : job_.resources->contexts.of(*argument.location);
  if (argument.location->kind == gpu::Kind::device)
    operand.buffer_id = argument.location->buffer_id;
  order_after(operand.context);
  if (shape.predefined != nullptr || shape.span == shape.size) return;
  const auto used = std::ranges::find_if(buffer.blocks, &plan::Block::count);
  for (const auto& part :
       job_.datatypes.device_parts(argument.address, used->displacement, shape)) {
    order_after(job_.resources->contexts.of(part));
  }
}

void Operation::order_after(const std::shared_ptr<gpu::Context>& context) {
  if (std::ranges::count(application_work_, context, &ApplicationWork::context) > 0) return;
  application_work_.push_back({context});
}

void Operation::start(const std::shared_ptr<Operation>& self) {
  started_ = job_.ledger.start();
  situation_ = before_vote_;
  error_ = description_error_;
  try {
    for (ApplicationWork& work : application_work_) {
      work.marker = work.context->mark_application_work(job_.settings.order);
    }
    if (board_ && call_.memory() == Memory::none)
      operands_.context = job_.resources->contexts.current();
  } catch (const Error&) {
    error_ = std::current_exception();
  }
  if (board_) {
    track_ = &board_->track(call_.blocking);
    call_number_ = ++track_->calls;
  }
  task_ = run();
  finished_ = false;

  if (call_.blocking) return;
  // A large call is worth overlapping from its first moment.
  if (board_)
    return job_.progress->submit(track_, self, !error_ && call_.send.total_bytes() >= 1 << 20);
  // The MPI's collectives match by order, so its call can't be left for later.
  job_.progress->wait_until([this] { return poll() || (executor_ && executor_->started_mpi()); });
}

bool Operation::poll() noexcept {
  if (finished_.load(std::memory_order_relaxed)) return true;
  try {
    if (!task_.poll()) return false;
  } catch (...) {
    error_ = std::current_exception();
  }
  if (operands_.mode != Mode::persistent) executor_.reset();
  turn_.reset();
  finished_.store(true, std::memory_order_release);
  return true;
}

bool Operation::application_work_is_done() {
  try {
    return std::ranges::all_of(application_work_, [](auto& work) { return work.marker.passed(); });
  } catch (const Error&) {
    error_ = std::current_exception();
    return true;
  }
}

// Ends with the call's turn, or with the news that a peer has gone to the MPI.
exec::Task Operation::agree() {
  exec::Lane& lane = track_->lane;
  co_await exec::until([&] { return call_.blocking || lane.calls_ended + 1 == call_number_; });
  track_->box.cast(call_number_, ballot());
  co_await exec::until([this] { return board_->vote_is_over(*track_, call_number_); });
  if (!track_->box.complete(call_number_)) {
    situation_.no_vote = plan::kSomeOnHost;
    co_return;
  }
  const Verdict verdict = track_->box.verdict();
  situation_.tally = verdict.tally;
  co_await exec::until([&] { return lane.node().is_turn_of(verdict.ticket); });
  turn_.emplace(lane, verdict.epoch, verdict.all_idle);
}

exec::Task Operation::run() {
  co_await exec::until([this] { return application_work_is_done(); });
  if (board_) co_await agree();
  if (error_ || situation_.tally.failed) {
    if (turn_) turn_->end();
    if (error_) co_return;
    throw Error("another rank's GPU has failed");
  }

  // Without a vote, peers may be in the MPI's call, so even a refused call must be made.
  plan::Choice choice = choose();
  while (choice.algorithm != nullptr && !(turn_ && is_refused(choice))) {
    const Facility facility = choice.algorithm->facility;
    // The leader would only wait for its peers' offers meanwhile.
    if (facility == Facility::shared_buffers && call_.rank == situation_.tally.leader)
      plan_with(choice);
    if (!is_ready(facility)) co_await set_up(facility);
    if (situation_.unavailable[index_of(facility)] == nullptr) {
      plan_with(choice);
      co_await executor_->run(turn_ ? &*turn_ : nullptr);
      break;
    }
    choice = choose();
  }
  if (turn_) turn_->end();
  conclude(choice);
}

plan::Ballot Operation::ballot() const {
  if (error_) return {.failed = true};
  plan::Ballot ballot = ballot_for(call_);
  ballot.gpu = operands_.context ? operands_.context->name().uuid_hash : 0;
  ballot.finished_calls = track_->lane.node().finished_calls();
  std::ranges::transform(track_->lane.links, ballot.links.begin(), [this](const auto& link) {
    return link && link->context == operands_.context ? link->id : 0;
  });
  return ballot;
}

plan::Choice Operation::choose() const {
  const plan::Tally& tally = situation_.tally;
  if (call_.memory() == Memory::none && !tally.any_device && !tally.any_host) {
    return choose_for_no_data(situation_);
  }
  // A forced route is for device memory.
  const bool on_device = turn_ ? tally.any_device : !application_work_.empty();
  return plan::choose(situation_, on_device
                                      ? job_.settings.forced_routes[index_of(call_.collective)]
                                      : std::nullopt);
}

bool Operation::is_refused(const plan::Choice& choice) const {
  return choice.fell_back && job_.settings.strict;
}

// Also notes the failure of a link that needs no set-up.
bool Operation::is_ready(Facility facility) {
  const std::size_t kind = index_of(facility);
  if (kind >= plan::kLinkKinds || !situation_.tally.ready[kind]) return facility == Facility::none;
  situation_.unavailable[kind] = track_->lane.links[kind]->failure;
  return true;
}

// Succeeds or, on all ranks alike, notes why the facility is unavailable.
exec::Task Operation::set_up(Facility facility) {
  exec::Lane& lane = track_->lane;
  const std::size_t kind = index_of(facility);
  if (kind < plan::kLinkKinds) {
    // This is slow, and so is not for the call that starts a nonblocking operation.
    if (!call_.blocking) co_await exec::next_poll();
    co_await job_.resources->links[kind].connect(*turn_, operands_.context, lane.links[kind]);
    situation_.tally.ready[kind] = true;
    is_ready(facility);
    co_return;
  }
  const exec::SharedGpu::Meeting meeting{lane, call_, operands_, situation_.tally,
                                         facility == Facility::shared_scratch};
  co_await job_.resources->shared_gpu.meet(meeting, situation_.unavailable[kind]);
}

void Operation::plan_with(const plan::Choice& choice) {
  const std::pair wanted{choice.algorithm, situation_.tally.leader};
  if (executor_ && planned_for_ == wanted) return;
  plan::Schedule schedule = choice.algorithm->build(call_, situation_.tally);
  if (is_refused(choice)) discard_result(schedule);
  executor_.emplace(*job_.resources, call_, operands_, std::move(schedule));
  planned_for_ = wanted;
}

void Operation::conclude(const plan::Choice& choice) const {
  if (const auto forced = job_.settings.forced_routes[index_of(call_.collective)];
      forced && is_refused(choice)) {
    throw Error(fmt::format("PMPIACCEL_STRICT is set and {} can't serve the call: {}",
                            name_of(*forced), choice.reason));
  }
  if (choice.algorithm == nullptr) throw Error(choice.reason);
  if (!job_.ledger.enabled()) return;
  job_.ledger.record(name_, choice.algorithm->route, choice.reason, call_.send.total_bytes(),
                     started_);
}

}  // namespace pmpiaccel::runtime
