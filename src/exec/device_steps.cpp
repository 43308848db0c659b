// The steps that launch our kernels.
#include <boost/container/static_vector.hpp>

#include "exec/executor.h"
#include "exec/host_reduce.h"

namespace pmpiaccel::exec {

using plan::Queue;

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
  co_await until([this] { return workspace_->finished(serial_); }, [this] { keep_watch(); });
}

void Executor::take(const plan::Accumulate& step) {
  if (!on_device(step.to)) {
    return reduce_into(pointer(step.to), pointer(step.operand), step.bytes, operands_.reduction);
  }
  const kernels::Address sources[] = {address(step.to), address(step.operand)};
  launch_reduce(operands_.context->workspace(), sources, std::span(sources, 1), step.bytes,
                operands_.reduction);
  note_launch();
}

void Executor::take(const plan::SharedReduce& step) {
  resources_.shared_gpu.reduce(step, operands_.reduction);
  note_launch();
}

void Executor::take(const plan::SharedScatter& /*step*/) {
  resources_.shared_gpu.scatter(call_, operands_.reduction);
  note_launch();
}

// A rank without bytes may have no GPU, and then leads only itself.
void Executor::take(const plan::SharedExchange& step) {
  if (!operands_.context) return;
  resources_.shared_gpu.exchange(turn_->lane(), step.senders, call_.in_place);
  note_launch();
}

void Executor::take(const plan::SharedTranspose& step) {
  if (!operands_.context) return;
  resources_.shared_gpu.transpose(turn_->lane(), step);
  note_launch();
}

Task Executor::take(const plan::ReturnBuffers& /*step*/) {
  return resources_.shared_gpu.return_buffers(turn_->lane(), await_kernel());
}

Task Executor::take(const plan::DeviceAllreduce& step) {
  const bool by_nccl = step.route == Route::nccl || step.route == Route::hierarchical;
  return by_nccl ? nccl_allreduce(step) : launch_allreduce(step);
}

Task Executor::launch_allreduce(const plan::DeviceAllreduce& step) {
  co_await until([this] { return may_launch(); });
  const kernels::Operands operands{address(step.from), address(step.to),
                                   static_cast<std::uint64_t>(step.bytes), operands_.reduction};
  // Set first, so that a failure after the launch still aborts the kernel.
  workspace_ = &operands_.context->workspace();
  if (step.route == Route::ring) {
    hold_link<RingLink>(turn_->lane(), plan::Facility::ring).allreduce(*turn_, operands);
  } else if (step.route == Route::oneshot) {
    hold_link<MeshLink>(turn_->lane(), plan::Facility::mesh).oneshot(*turn_, operands);
  } else {
    hold_link<MeshLink>(turn_->lane(), plan::Facility::mesh).twoshot(*turn_, operands);
  }
  turn_->use_stamps(kernels::stamps_needed(step.bytes, call_.ranks));
  note_launch();
}

Task Executor::take(const plan::DeviceExchange& step) {
  return step.route == Route::nccl ? nccl_exchange(step) : launch_direct(step);
}

Task Executor::launch_direct(const plan::DeviceExchange& step) {
  Lane& lane = turn_->lane();
  // Made where they are used, which keeps them out of this coroutine's frame.
  using Messages = boost::container::static_vector<kernels::Message, kernels::kMaxMeshRanks>;
  const auto resolve = [this](const auto& planned) {
    Messages found;
    for (const auto& [peer, region] : planned) {
      found.push_back({address(region.place), static_cast<std::uint64_t>(region.bytes)});
    }
    return found;
  };
  const MeshLink& link = hold_link<MeshLink>(lane, plan::Facility::mesh);
  const kernels::Group group = link.group(*turn_, lane.rank(), call_.scratch_bytes);
  const auto largest = static_cast<std::uint64_t>(step.largest);
  std::vector<kernels::Shares> shares;
  if (kernels::divides_by_bytes(group, largest)) {
    const kernels::Shares own = [&] {
      const Messages receives = resolve(step.receives);
      return kernels::shares_by_bytes(group, {receives.data(), receives.size()});
    }();
    co_await lane.all_gather(own, shares);
  }
  if (call_.memory() == plan::Memory::none) co_return;
  co_await until([this] { return may_launch(); });
  [&] {
    const Messages sends = resolve(step.sends);
    const Messages receives = resolve(step.receives);
    link.direct(
        group, lane,
        {{sends.data(), sends.size()}, {receives.data(), receives.size()}, largest, call_.in_place},
        shares);
  }();
  note_launch();
}

}  // namespace pmpiaccel::exec
