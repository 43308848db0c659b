// The steps that launch our kernels or call NCCL.
#include "exec/executor.h"

namespace pmpiaccel::exec {

using plan::Queue;

template <class Kind>
Kind& Executor::hold_link() {
  resources_.node->throw_if_broken();
  link_ = turn_->lane().links[index_of(Kind::kFacility)];
  return static_cast<Kind&>(*link_);
}

// A peer has one flag for this process, so its kernels on two GPUs must not overlap.
bool Executor::may_launch() {
  std::shared_ptr<gpu::Context>& last = resources_.last_launched;
  if (last == operands_.context) return true;
  resources_.node->throw_if_broken();
  if (last && !last->workspace().finished(last->workspace().last_serial())) return false;
  last = operands_.context;
  return true;
}

void Executor::note_launch() {
  workspace_ = &operands_.context->workspace();
  serial_ = workspace_->last_serial();
  // The kernel's own signal covers all that came before it.
  queues_[index_of(Queue::device)].unmarked_work = false;
}

Task Executor::await_kernel() {
  co_await until([this] {
    if (workspace_->finished(serial_)) return true;
    check_device_work();
    return false;
  });
  workspace_ = nullptr;
}

Task Executor::take(const plan::SharedReduce& step) {
  resources_.shared_gpu.reduce(turn_->lane(), step.from, operands_.reduction);
  note_launch();
  return await_kernel();
}

Task Executor::take(const plan::SharedExchange& /*step*/) {
  resources_.shared_gpu.exchange(turn_->lane(), operands_.in_place);
  note_launch();
  return await_kernel();
}

Task Executor::take(const plan::SharedTranspose& step) {
  resources_.shared_gpu.transpose(turn_->lane(), step);
  note_launch();
  return await_kernel();
}

Task Executor::take(const plan::ReturnBuffers& /*step*/) {
  bool mapped = true;
  co_await turn_->lane().announce(call_.rank, mapped);
}

template <class Enqueue>
Task Executor::call_nccl(Enqueue enqueue) {
  // NCCL may wait for peers as it connects, which the call that starts an operation must not do.
  if (!call_.blocking && nccl_ == nullptr) co_await next_poll();
  const NcclLink& link = hold_link<NcclLink>();
  nccl_ = link.communicator.get();
  queues_[index_of(Queue::device)].unmarked_work = true;
  enqueue(link);
  co_await until([this] {
    if (nccl_->settled()) return true;
    resources_.node->throw_if_broken();
    return false;
  });
}

Task Executor::take(const plan::DeviceAllreduce& step) {
  if (step.route != Route::nccl) return launch_allreduce(step);
  return call_nccl([this, &step](const NcclLink& /*link*/) {
    nccl_->allreduce(address(step.to), address(step.from), step.bytes, operands_.reduction,
                     stream(Queue::device));
  });
}

Task Executor::launch_allreduce(const plan::DeviceAllreduce& step) {
  co_await until([this] { return may_launch(); });
  const kernels::Operands operands{address(step.from), address(step.to),
                                   static_cast<std::uint64_t>(step.bytes), operands_.reduction};
  // Set first, so that a failure after the launch still aborts the kernel.
  workspace_ = &operands_.context->workspace();
  if (step.route == Route::ring) {
    hold_link<RingLink>().allreduce(*turn_, operands);
  } else if (step.route == Route::oneshot) {
    hold_link<MeshLink>().oneshot(*turn_, operands);
  } else {
    hold_link<MeshLink>().twoshot(*turn_, operands);
  }
  note_launch();
}

Task Executor::take(const plan::DeviceExchange& step) {
  if (step.route != Route::nccl) return launch_direct(step);
  return call_nccl([this, &step](const NcclLink& link) {
    // NCCL doesn't skip empty messages, so both ends leave them out.
    const auto messages = [&](const std::vector<plan::Region>& regions) {
      std::vector<gpu::NcclMessage> found;
      for (int peer = 0; peer < call_.ranks; ++peer) {
        if (regions[peer].bytes == 0) continue;
        found.push_back({link.nccl_rank(turn_->lane().members()[peer]),
                         address(regions[peer].place),
                         static_cast<std::size_t>(regions[peer].bytes)});
      }
      return found;
    };
    nccl_->exchange(messages(step.sends), messages(step.receives), stream(Queue::device));
  });
}

Task Executor::launch_direct(const plan::DeviceExchange& step) {
  Lane& lane = turn_->lane();
  const auto resolve = [this](const plan::Region& region) {
    return kernels::Message{address(region.place), static_cast<std::uint64_t>(region.bytes)};
  };
  std::array<kernels::Message, kernels::kMaxMeshRanks> sends{};
  std::array<kernels::Message, kernels::kMaxMeshRanks> receives{};
  std::ranges::transform(step.sends, sends.begin(), resolve);
  std::ranges::transform(step.receives, receives.begin(), resolve);
  const kernels::Exchange exchange{sends, receives, static_cast<std::uint64_t>(step.largest),
                                   operands_.in_place};

  const MeshLink& link = hold_link<MeshLink>();
  const kernels::Group group = link.group(*turn_, lane.rank(), call_.scratch_bytes);
  std::vector<kernels::Shares> shares;
  if (kernels::divides_by_bytes(group, exchange.largest)) {
    const kernels::Shares own = kernels::shares_by_bytes(group, receives);
    co_await lane.all_gather(own, shares);
  }
  if (call_.memory() == plan::Memory::none) co_return;
  co_await until([this] { return may_launch(); });
  link.direct(group, lane, exchange, shares);
  note_launch();
}

}  // namespace pmpiaccel::exec
