// The steps that call NCCL.
#include "exec/executor.h"

namespace pmpiaccel::exec {
namespace {

using plan::Facility;
using plan::Queue;
using Use = NcclLink::Use;

// For a launch whose own peers are there to come out, once another rank has failed.
constexpr std::chrono::seconds kTimeToLeaveNccl{1};

}  // namespace

NcclLink& Executor::hold_nccl(Facility facility) {
  auto& link = hold_link<NcclLink>(turn_->lanes().everyone(), facility);
  nccl_ = link.communicator.get();
  queues_[index_of(Queue::device)].unmarked_work = true;
  return link;
}

// `launch` must own all that it uses.
template <class Launch>
Task Executor::call_nccl(bool is_first, Launch launch) {
  const bool was_calling = std::exchange(called_nccl_, true);
  if (is_first) {
    co_await launch_elsewhere(std::move(launch));
  } else {
    // NCCL may still connect, which the call that starts an operation must not wait for.
    if (!call_.blocking && !was_calling) co_await next_poll();
    launch(*nccl_);
  }
  co_await until([this] { return nccl_->settled(); }, [this] { turn_->throw_if_failed(); });
}

// NCCL holds its caller until the peers have connected, and for ever if one has failed. Such a
// thread is left behind, with the link.
Task Executor::launch_elsewhere(std::function<void(gpu::NcclCommunicator&)> launch) {
  // Earlier work couldn't be aborted while the thread is inside.
  co_await until([this] {
    turn_->throw_if_failed();
    return operands_.context->is_idle(stream(Queue::device));
  });
  nccl_->expect_to_block();
  std::shared_ptr<gpu::NcclCommunicator> inside(
      nccl_, [link = link_](gpu::NcclCommunicator* communicator) { communicator->end_blocking(); });
  auto work = [inside = std::move(inside), launch = std::move(launch)]() mutable {
    launch(*std::exchange(inside, nullptr));
  };
  std::future<void> launched = offload(std::move(work));

  std::exception_ptr error;
  try {
    co_await until([&] { return is_ready(launched); }, [this] { turn_->throw_if_failed(); });
  } catch (const std::exception& failure) {
    error = std::current_exception();
    abort_peer_work(failure);
  }
  if (!error) {
    launched.get();
    co_return;
  }
  const auto deadline = std::chrono::steady_clock::now() + kTimeToLeaveNccl;
  co_await until([&] { return is_ready(launched) || std::chrono::steady_clock::now() > deadline; });
  std::rethrow_exception(error);
}

Task Executor::nccl_allreduce(const plan::DeviceAllreduce& step) {
  NcclLink& link = hold_nccl(step.route == Route::nccl ? Facility::nccl : Facility::leaders_nccl);
  return call_nccl(link.is_first(Use::allreduce, operands_.reduction, step.bytes),
                   [to = address(step.to), from = address(step.from), bytes = step.bytes,
                    reduction = operands_.reduction,
                    queue = stream(Queue::device)](gpu::NcclCommunicator& nccl) {
                     nccl.allreduce(to, from, bytes, reduction, queue);
                   });
}

Task Executor::nccl_exchange(const plan::DeviceExchange& step) {
  NcclLink& link = hold_nccl(Facility::nccl);
  const auto messages = [&](const auto& planned) {
    std::vector<gpu::NcclMessage> found;
    found.reserve(planned.size());
    for (const auto& [peer, region] : planned) {
      found.push_back({link.nccl_rank(turn_->lanes().everyone(), peer), address(region.place),
                       static_cast<std::size_t>(region.bytes)});
    }
    return found;
  };
  auto sends = messages(step.sends);
  auto receives = messages(step.receives);
  bool is_first = link.is_first(Use::send, sends);
  is_first |= link.is_first(Use::receive, receives);
  return call_nccl(is_first, [sends = std::move(sends), receives = std::move(receives),
                              queue = stream(Queue::device)](gpu::NcclCommunicator& nccl) {
    nccl.exchange(sends, receives, queue);
  });
}

Task Executor::take(const plan::NcclRooted& step) {
  NcclLink& link = hold_nccl(Facility::nccl);
  std::vector<gpu::NcclPart> parts;
  parts.reserve(step.parts.size());
  for (const auto& [root, from, to, bytes] : step.parts) {
    parts.push_back({link.nccl_rank(turn_->lanes().everyone(), root), address(from), address(to),
                     static_cast<std::size_t>(bytes)});
  }
  const auto reduction = step.reduces ? std::optional(operands_.reduction) : std::nullopt;
  CUstream queue = stream(Queue::device);
  // NCCL lays the parts out by its own ranks.
  if (step.even && !parts.empty() && std::ranges::is_sorted(parts, {}, &gpu::NcclPart::root)) {
    const auto launch = [first = parts[0], own = parts[call_.rank], reduction,
                         queue](gpu::NcclCommunicator& nccl) {
      nccl.even_parts(first, own, reduction, queue);
    };
    co_await call_nccl(link.is_first(Use::even_parts, reduction, parts[0].bytes), launch);
    co_return;
  }
  for (std::span<const gpu::NcclPart> left = parts; !left.empty();) {
    const auto group = left.first(std::min<std::size_t>(left.size(), plan::kNcclCallsInAGroup));
    bool is_first = false;
    for (const gpu::NcclPart& part : group) {
      is_first |= link.is_first(Use::rooted_parts, reduction, part.bytes);
    }
    auto launch = [own = std::vector(group.begin(), group.end()), reduction, queue](
                      gpu::NcclCommunicator& nccl) { nccl.rooted_parts(own, reduction, queue); };
    co_await call_nccl(is_first, std::move(launch));
    left = left.subspan(group.size());
  }
}

}  // namespace pmpiaccel::exec
