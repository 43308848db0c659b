#include "runtime/operation.h"

#include <fmt/format.h>

#include <algorithm>

#include "exec/mpi_error.h"
#include "exec/portable_mpi.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

const char* kind_of(const plan::Buffer& buffer, const Whereabouts& found) {
  return buffer.memory != plan::Memory::none ? gpu::name_of(found.location.kind) : "no";
}

// A message's team may be being opened by another thread.
bool has_ranks(const Team* team, const CallArguments& arguments) {
  return team != nullptr && arguments.collective != Collective::other;
}

bool came_from_mpi(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const exec::MpiError&) {
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

Operation::Operation(Job& job, Team* team, CallArguments& arguments)
    : job_(job),
      resources_(*job.resources),
      team_(team != nullptr ? team->shared_from_this() : nullptr),
      call_{.collective = arguments.collective,
            .blocking = arguments.invocation.mode == Mode::blocking,
            .in_place = arguments.in_place,
            .rank = has_ranks(team, arguments) && !team->inter ? team->rank : -1,
            .ranks = has_ranks(team, arguments) ? team->peers : 1,
            .root = arguments.root,
            .parts = std::move(arguments.parts),
            .keeps_layout = arguments.keeps_layout,
            .result_is_read = arguments.result_is_read,
            .scratch_bytes = job.settings.scratch_bytes,
            .segment_bytes = job.settings.segment_bytes},
      operands_{.comm = arguments.invocation.comm,
                .info = arguments.invocation.info,
                .mode = arguments.invocation.mode},
      entry_(job.ledger, arguments.invocation.name),
      name_(arguments.invocation.name),
      is_collective_(arguments.is_collective),
      reported_bytes_(arguments.reported_bytes),
      earlier_(arguments.earlier) {}

void Operation::describe(CallArguments& arguments, bool moves_host_bytes) {
  call_.recv = buffer_of(arguments.recv, moves_host_bytes);
  call_.send = buffer_of(arguments.send, moves_host_bytes);
  operands_.recv.type = arguments.recv.shape.type;
  operands_.send.type = arguments.send.shape.type;
  bind(arguments.send.whereabouts(), arguments.recv.whereabouts());
  order_after_parts(arguments.recv, call_.recv);
  order_after_parts(arguments.send, call_.send);
}

plan::Buffer Operation::buffer_of(BufferArgument& argument, bool moves_host_bytes) const {
  const Shape& shape = argument.shape;
  const bool on_device = argument.location && argument.location->on_device();
  plan::Buffer buffer{.blocks = std::move(argument.blocks)};
  if (argument.layout) {
    buffer.layout = argument.layout;
  } else if (on_device || shape.predefined != nullptr || (moves_host_bytes && argument.location)) {
    buffer.layout = job_.datatypes.layout(shape);
  } else {
    // Where the MPI moves the bytes, or there are none, only the size of the elements matters.
    buffer.layout = std::make_shared<plan::Layout>(shape.size);
  }
  if (argument.location) buffer.memory = on_device ? plan::Memory::device : plan::Memory::host;
  return buffer;
}

void Operation::bind(const Whereabouts& send, const Whereabouts& recv) {
  log(LogLevel::debug, "{} from {} memory to {} memory", name_, kind_of(call_.send, send),
      kind_of(call_.recv, recv));
  application_work_.clear();
  operands_.recv.context = nullptr;
  bind(recv, call_.recv, operands_.recv);
  bind(send, call_.send, operands_.send);
  // In place, the two may differ in which of them has bytes.
  if (call_.in_place && !operands_.recv.context) operands_.recv = operands_.send;
  operands_.context = operands_.recv.context ? operands_.recv.context : operands_.send.context;
  call_.two_gpus = operands_.send.context && operands_.send.context != operands_.context;
}

void Operation::bind(const Whereabouts& found, const plan::Buffer& buffer,
                     exec::Operands::Buffer& operand) {
  operand.address = found.address;
  if (buffer.memory != plan::Memory::device) return;
  const auto& other = operands_.recv.context;
  operand.context = other && other->ref().handle == found.location.context
                        ? other
                        : resources_.contexts.of(found.location);
  operand.buffer_id = found.location.kind == gpu::Kind::device ? found.location.buffer_id : 0;
  order_after(operand.context);
}

// A datatype may reach into the memory of other contexts.
void Operation::order_after_parts(const BufferArgument& argument, const plan::Buffer& buffer) {
  if (buffer.memory != plan::Memory::device) return;
  const auto order_after_each = [this](const std::vector<gpu::Location>& parts) {
    for (const gpu::Location& part : parts) order_after(resources_.contexts.of(part));
  };
  const Shape& shape = argument.shape;
  if (argument.layout || shape.predefined != nullptr || shape.span == shape.size) {
    return order_after_each(argument.device_parts);
  }
  const auto used = std::ranges::find_if(buffer.blocks, &plan::Block::count);
  order_after_each(job_.datatypes.device_parts(
      argument.address, used != buffer.blocks.end() ? used->displacement : 0, shape));
}

void Operation::order_after(const std::shared_ptr<gpu::Context>& context) {
  if (std::ranges::count(application_work_, context, &ApplicationWork::context) > 0) return;
  application_work_.push_back({context});
}

void Operation::begin(std::exception_ptr error) {
  entry_.begin(is_collective_ && !team_->freed ? operands_.comm : MPI_COMM_NULL, earlier_);
  error_ = std::move(error);
  try {
    if (is_collective_ && uses_device()) begin_watch();
    for (ApplicationWork& work : application_work_) {
      work.marker = work.context->mark_application_work(job_.settings.order);
    }
  } catch (const Error&) {
    error_ = std::current_exception();
  }
}

void Operation::begin_watch() {
  if (resources_.node) resources_.node->throw_if_halted();
  if (!resources_.watchdog) return;
  char name[MPI_MAX_OBJECT_NAME] = {};
  int length = 0;
  if (!team_->freed) PMPI_Comm_get_name(operands_.comm, name, &length);
  const std::string comm =
      length > 0 ? fmt::format("{:?}", std::string_view(name)) : "an unnamed communicator";
  watch_.emplace(
      *resources_.watchdog,
      fmt::format("rank {}'s {} on {} ({} ranks)", job_.world_rank, name_, comm, team_->size),
      !call_.blocking && !runs_by_itself());
}

void Operation::set_task(exec::Task task) {
  task_ = std::move(task);
  finished_ = false;
}

void Operation::wait_until_mpi_has_started() {
  job_.progress->wait_until([this] { return poll() || (executor_ && executor_->started_mpi()); });
}

bool Operation::poll() noexcept {
  if (finished_.load(std::memory_order_relaxed)) return true;
  try {
    if (!task_.poll()) {
      keep_watch();
      return false;
    }
  } catch (...) {
    error_ = std::current_exception();
  }
  if (error_ && (owes_mpi_call_ || (executor_ && executor_->owes_mpi_call()))) {
    end_job_if_peers_wait(error_);
  }
  if (operands_.mode != Mode::persistent && executor_ && !executor_->is_small()) executor_.reset();
  release();
  task_ = {};  // the next call can use its frame while that is in the cache
  watch_.reset();
  entry_.end();
  finished_.store(true, std::memory_order_release);
  return true;
}

// After a halt the ranks are out of step already, and the program is told to end the job.
void Operation::end_job_if_peers_wait(const std::exception_ptr& error) const noexcept {
  if (!is_collective_ || (team_->size == 1 && !team_->inter) || came_from_mpi(error)) return;
  if (resources_.node && resources_.node->halted()) return;
  const int code = raise(name_, error_comm(), error);
  log(LogLevel::error, "{}: the other ranks would wait for ever in the MPI's call, so the job ends",
      name_);
  PMPI_Abort(exec::exists(MPI_COMM_WORLD) ? MPI_COMM_WORLD : operands_.comm, code);
}

bool Operation::application_work_is_done() {
  try {
    const bool done =
        std::ranges::all_of(application_work_, [](auto& work) { return work.marker.passed(); });
    if (done) entry_.note_ready();
    return done;
  } catch (const Error&) {
    error_ = std::current_exception();
    return true;
  }
}

plan::Wishes Operation::wishes(std::int64_t size) const {
  return {job_.settings.forced_routes[index_of(call_.collective)],
          job_.tuning.route_for(call_.collective, call_.ranks, team_->nodes(), size)};
}

bool Operation::is_refused(const plan::Choice& choice) const {
  return choice.fell_back && job_.settings.strict;
}

void Operation::conclude(const plan::Choice& choice) const {
  if (is_refused(choice)) {
    throw Error(fmt::format("PMPIACCEL_STRICT is set and {} can't serve the call: {}",
                            name_of(*wishes(0).forced), choice.reason->text));
  }
  if (choice.algorithm == nullptr) throw Error(choice.reason->text);
  entry_.record(choice.algorithm->route, choice.reason, reported_bytes_);
}

}  // namespace pmpiaccel::runtime
