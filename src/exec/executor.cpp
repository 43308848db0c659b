// The order of steps, the queues, and what happens after a failure.
#include "exec/executor.h"

namespace pmpiaccel::exec {
namespace {

using plan::kAllQueues;
using plan::Queue;
using plan::Role;

static_assert(gpu::Context::kStreams == plan::kQueues &&
                  index_of(Queue::device) == plan::kQueues - 1,
              "a workspace launches into its context's last stream");

static_assert(gpu::Workspace::kSpareBytes == plan::kSpareBytes);

bool may_make_mpi_request(const plan::Step& step) {
  return std::holds_alternative<plan::MpiAllgather>(step) ||
         std::holds_alternative<plan::MpiCall>(step);
}

}  // namespace

Executor::Executor(Resources& resources, const plan::Call& call, const Operands& operands,
                   plan::Schedule schedule)
    : resources_(resources), call_(call), operands_(operands), schedule_(std::move(schedule)) {
  lease_staging();
  if (operands_.mode != Mode::persistent) return;
  const auto step = std::ranges::find_if(schedule_.steps, may_make_mpi_request);
  if (step != schedule_.steps.end()) start(*step).poll();
}

Executor::~Executor() {
  if (operands_.mode == Mode::persistent && request_ != MPI_REQUEST_NULL)
    PMPI_Request_free(&request_);
}

void Executor::lease_staging() {
  if (staging_ || schedule_.staging_bytes == 0) return;
  staging_ = std::make_unique<gpu::PinnedPool::Lease>(
      resources_.pinned, schedule_.sparse ? nullptr : operands_.context.get(),
      schedule_.staging_bytes);
}

Task Executor::start(const plan::Step& step) {
  return std::visit(
      [this](const auto& particular) {
        if constexpr (std::is_void_v<decltype(take(particular))>) {
          take(particular);
          return Task();
        } else {
          return take(particular);
        }
      },
      step);
}

Task Executor::run(Turn* turn, std::span<const plan::Step> steps) {
  turn_ = turn;
  started_mpi_ = owes_mpi_call_ = called_nccl_ = false;
  std::exception_ptr error;
  try {
    lease_staging();  // again, after a failure
    while (!steps.empty()) {
      const std::size_t copied = copy_short_rows(steps);
      if (copied == 0) co_await start(steps[0]);
      steps = steps.subspan(std::max<std::size_t>(copied, 1));
    }
    if (workspace_ != nullptr) co_await await_kernel();
    for (const Queue queue : kAllQueues) {
      if (queues_[index_of(queue)].unmarked_work) take(plan::Mark{queue});
      const plan::Await oldest{queue};
      while (!queues_[index_of(queue)].marks.empty()) co_await take(oldest);
    }
  } catch (const std::exception& failure) {
    error = std::current_exception();
    owes_mpi_call_ = std::ranges::any_of(steps, [](const plan::Step& step) {
      return may_make_mpi_request(step) || std::holds_alternative<plan::MpiAllreduce>(step);
    });
    abort_peer_work(failure);
  }

  if (error) {
    for (const Queue queue : kAllQueues) {
      if (context(queue) == nullptr) continue;
      co_await until([&] { return context(queue)->stopped(stream(queue)); });
    }
    queues_ = {};
    co_await abandon_messages();
  }
  link_ = nullptr;
  nccl_ = nullptr;
  workspace_ = nullptr;
  started_mpi_ = false;
  if (error) std::rethrow_exception(error);
}

void Executor::abort_peer_work(const std::exception& cause) {
  if (link_ || (turn_ != nullptr && turn_->held())) turn_->fail(cause);
  if (link_ && workspace_ != nullptr) workspace_->abort();
  if (nccl_ != nullptr) nccl_->abort();
}

void Executor::keep_watch() {
  if (!link_ && workspace_ == nullptr && messages_.empty()) return;
  turn_->throw_if_failed();  // across nodes, this also keeps our messages moving
  if (!link_ && workspace_ == nullptr) return;
  constexpr unsigned kPollsPerQuery = 1024;
  if (++polls_ % kPollsPerQuery != 0) return;
  if (nccl_ != nullptr) nccl_->settled();
  operands_.context->is_idle(stream(Queue::device));
}

bool Executor::on_device(plan::Place place) const {
  return place.role >= Role::scratch || (place.role == Role::send && operands_.send.context) ||
         (place.role == Role::recv && operands_.recv.context);
}

// Marks are waited for in order, so one with no work since the last needs no event.
void Executor::take(const plan::Mark& step) {
  QueueState& queue = queues_[index_of(step.queue)];
  queue.marks.push_back(
      {queue.unmarked_work ? context(step.queue)->mark(stream(step.queue)) : gpu::Marker(),
       step.queue == Queue::device && workspace_ != nullptr ? serial_ : 0});
  queue.unmarked_work = false;
}

Task Executor::take(const plan::Await& step) {
  auto& marks = queues_[index_of(step.queue)].marks;
  co_await until([&] {
    auto& [marker, serial] = marks.front();
    const bool passed = marker.passed() && (serial == 0 || workspace_->finished(serial));
    // NCCL's work passes its mark too if it was aborted, and then `settled` throws.
    if (passed && (nccl_ == nullptr || nccl_->settled())) return true;
    keep_watch();
    return false;
  });
  marks.erase(marks.begin());
}

Task Executor::take(const plan::Barrier& /*step*/) { return turn_->lane().barrier(); }

void Executor::take(const plan::EndTurn& /*step*/) {
  if (turn_ != nullptr) turn_->end();
}

std::uintptr_t Executor::address(plan::Place place) const {
  switch (place.role) {
    case Role::send:
      return operands_.send.address + place.offset;
    case Role::recv:
      return operands_.recv.address + place.offset;
    case Role::staging:
      return (staging_ ? reinterpret_cast<std::uintptr_t>(staging_->data()) : 0) + place.offset;
    case Role::window:
      return reinterpret_cast<std::uintptr_t>(resources_.node->own_window()) + place.offset;
    case Role::spare:
      place.offset += call_.scratch_bytes;
      break;
    case Role::scratch:
      break;
  }
  return operands_.context->workspace().scratch() + place.offset;
}

gpu::Context* Executor::context(Queue queue) const {
  const bool from_send = queue == Queue::outbound && operands_.send.context;
  return (from_send ? operands_.send.context : operands_.context).get();
}

CUstream Executor::stream(Queue queue) const { return context(queue)->stream(index_of(queue)); }

}  // namespace pmpiaccel::exec
