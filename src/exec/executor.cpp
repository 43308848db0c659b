#include "exec/executor.h"

#include <cstring>

#include "exec/host_reduce.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::exec {
namespace {

using plan::Queue;
using plan::Role;

constexpr Queue kAllQueues[] = {Queue::outbound, Queue::inbound, Queue::device};
static_assert(gpu::Context::kStreams == plan::kQueues &&
                  index_of(Queue::device) == plan::kQueues - 1,
              "a workspace launches into its context's last stream");

void* pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

struct VectorArguments {
  VectorArguments(const plan::MpiAlltoallv::Side& side, MPI_Datatype original)
      : type(side.packed ? MPI_PACKED : original) {
    for (const plan::Block& block : side.blocks) {
      counts.push_back(block.count);
      displacements.push_back(block.displacement);
    }
  }

  MPI_Datatype type;
  std::vector<MPI_Count> counts;
  std::vector<MPI_Aint> displacements;
};

}  // namespace

Task Executor::run(const plan::Schedule& schedule) {
  std::exception_ptr error;
  try {
    co_await take_steps(schedule);
    co_return;
  } catch (...) {
    error = std::current_exception();
  }
  abort_peer_work();
  for (const Queue queue : kAllQueues) {
    if (context(queue) == nullptr) continue;
    co_await until([&] { return context(queue)->stopped(stream(queue)); });
  }
  std::rethrow_exception(error);
}

Task Executor::take_steps(const plan::Schedule& schedule) {
  if (schedule.staging_bytes > 0) {
    staging_.emplace(resources_.pinned, operands_.context()->ref(), schedule.staging_bytes);
  }
  const auto start = [this](const auto& step) {
    if constexpr (std::is_void_v<decltype(take(step))>) {
      take(step);
      return Task();
    } else {
      return take(step);
    }
  };
  for (const plan::Step& step : schedule.steps) co_await std::visit(start, step);

  if (ring_) {
    co_await until([this] {
      if (ring_->workspace->finished(turn_->epoch())) return true;
      check_peer_work();
      return false;
    });
  }
  for (const Queue queue : kAllQueues) {
    if (queues_[index_of(queue)].unmarked_work) take(plan::Mark{queue});
    const plan::Await oldest{queue};
    while (!queues_[index_of(queue)].marks.empty()) co_await take(oldest);
  }
}

void Executor::abort_peer_work() {
  if (ring_ || nccl_ || (turn_ != nullptr && turn_->held())) resources_.node->set_broken();
  if (ring_) ring_->workspace->abort();
  if (nccl_) nccl_->communicator->abort();
}

void Executor::check_peer_work() {
  if (!ring_ && !nccl_) return;
  resources_.node->throw_if_broken();
  constexpr unsigned kPollsPerQuery = 1024;
  if (++polls_ % kPollsPerQuery != 0) return;
  if (nccl_) nccl_->communicator->settled();
  const gpu::Current current(operands_.context()->ref());
  gpu::driver.query_stream.ready(stream(Queue::device));
}

void Executor::take(const plan::Copy& step) {
  gpu::Context* gpu = context(step.queue);
  if (gpu == nullptr) {
    // A rank with host buffers in a window: one piece, since its type is predefined.
    std::memcpy(pointer(address(step.to)), pointer(address(step.from)), step.bytes);
    return;
  }
  if (step.to.role == Role::window || step.from.role == Role::window) {
    gpu->pin_window(pointer(address({Role::window, 0})), plan::kWindowBytes);
  }
  gpu->copy(stream(step.queue), {address(step.to), address(step.from), step.bytes, step.rows,
                                 step.to_pitch, step.from_pitch});
  queues_[index_of(step.queue)].unmarked_work = true;
}

void Executor::take(const plan::Mark& step) {
  QueueState& queue = queues_[index_of(step.queue)];
  const bool needed =
      context(step.queue) != nullptr && (queue.unmarked_work || !queue.marks.empty());
  queue.marks.push_back(needed ? context(step.queue)->mark(stream(step.queue)) : gpu::Marker());
  queue.unmarked_work = false;
}

Task Executor::take(const plan::Await& step) {
  auto& marks = queues_[index_of(step.queue)].marks;
  co_await until([&] {
    if (marks.front().passed()) return true;
    check_peer_work();
    return false;
  });
  marks.erase(marks.begin());
  // Work that was aborted passes its mark too.
  if (nccl_) nccl_->communicator->settled();
}

Task Executor::take(const plan::Barrier& /*step*/) { return turn_->lane().barrier(); }

void Executor::take(const plan::CombineWindows& step) {
  std::vector<std::byte*> parts;
  for (const int member : turn_->lane().members()) {
    parts.push_back(resources_.node->window(member) + step.offset);
  }
  reduce_into_all(parts, step.bytes, operands_.reduction);
}

void Executor::take(const plan::EndTurn& /*step*/) {
  if (turn_ != nullptr) turn_->end();
}

Task Executor::take(const plan::MpiAllreduce& step) {
  void* to = pointer(address(step.to));
  const void* from = step.from == step.to ? MPI_IN_PLACE : pointer(address(step.from));
  MPI_Datatype type = operands_.recv.type;
  if (operands_.blocking) {
    check_mpi(PMPI_Allreduce_c(from, to, step.count, type, operands_.op, operands_.comm));
    co_return;
  }
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(PMPI_Iallreduce_c(from, to, step.count, type, operands_.op, operands_.comm, &request));
  started_mpi_ = true;
  // An error from here on belongs to the application's Wait or Test.
  co_await next_poll();
  co_await until([&] {
    int complete = 0;
    check_mpi(PMPI_Test(&request, &complete, MPI_STATUS_IGNORE));
    return complete != 0;
  });
}

void Executor::take(const plan::MpiAlltoallv& step) {
  const VectorArguments from(step.from, operands_.send.type);
  const VectorArguments to(step.to, operands_.recv.type);
  check_mpi(PMPI_Alltoallv_c(operands_.in_place ? MPI_IN_PLACE : pointer(address(step.from.place)),
                             from.counts.data(), from.displacements.data(), from.type,
                             pointer(address(step.to.place)), to.counts.data(),
                             to.displacements.data(), to.type, operands_.comm));
}

Task Executor::take(const plan::RingAllreduce& step) {
  // A neighbour has one flag for this process, so its kernels on two GPUs must not overlap.
  auto& last = resources_.last_ring;
  if (last.context != operands_.context()) {
    co_await until([&] {
      resources_.node->throw_if_broken();
      return !last.context || last.context->workspace().finished(last.epoch);
    });
    last.context = operands_.context();
  }
  resources_.node->throw_if_broken();
  ring_ = turn_->lane().ring;
  ring_->launch(address(step.to), address(step.from), step.bytes, operands_.reduction,
                turn_->epoch());
  last.epoch = turn_->epoch();
  // The kernel's own signal covers all that came before it.
  queues_[index_of(Queue::device)].unmarked_work = false;
}

Task Executor::enter_nccl() {
  // NCCL may wait for peers as it connects, which the call that starts an operation must not do.
  if (!operands_.blocking && !nccl_) co_await next_poll();
  resources_.node->throw_if_broken();
  nccl_ = turn_->lane().nccl;
  queues_[index_of(Queue::device)].unmarked_work = true;
}

Task Executor::take(const plan::NcclAllreduce& step) {
  co_await enter_nccl();
  nccl_->communicator->allreduce(address(step.to), address(step.from), step.bytes,
                                 operands_.reduction, stream(Queue::device));
  co_await nccl_settled();
}

Task Executor::take(const plan::NcclExchange& step) {
  co_await enter_nccl();
  const auto resolve = [this](const std::vector<plan::NcclExchange::Message>& messages) {
    std::vector<gpu::NcclMessage> resolved;
    resolved.reserve(messages.size());
    for (const auto& message : messages) {
      resolved.push_back({nccl_->nccl_rank(turn_->lane().members()[message.peer]),
                          address(message.place), static_cast<std::size_t>(message.bytes)});
    }
    return resolved;
  };
  nccl_->communicator->exchange(resolve(step.sends), resolve(step.receives), stream(Queue::device));
  co_await nccl_settled();
}

Task Executor::nccl_settled() {
  co_await until([this] {
    if (nccl_->communicator->settled()) return true;
    resources_.node->throw_if_broken();
    return false;
  });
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
      return reinterpret_cast<std::uintptr_t>(resources_.node->window(resources_.node->rank())) +
             place.offset;
    case Role::scratch:
      break;
  }
  return turn_->lane().nccl->scratch + place.offset;
}

gpu::Context* Executor::context(Queue queue) const {
  if (queue == Queue::device) return operands_.context().get();
  return (queue == Queue::outbound ? operands_.send : operands_.recv).context.get();
}

CUstream Executor::stream(Queue queue) const { return context(queue)->stream(index_of(queue)); }

}  // namespace pmpiaccel::exec
