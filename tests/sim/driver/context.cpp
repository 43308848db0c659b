#include "driver/context.h"

#include "driver/machine.h"

namespace sim {

std::shared_ptr<Queue> Context::add_queue(bool blocking) {
  const std::lock_guard lock(mutex_);
  // A destroyed stream still finishes its work.
  std::erase_if(queues_, [](const auto& queue) { return queue.use_count() == 1 && queue->idle(); });
  return queues_.emplace_back(std::make_shared<Queue>(blocking));
}

std::shared_ptr<Queue> Context::this_threads_queue() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Queue>& queue = per_thread_[std::this_thread::get_id()];
  if (!queue) queue = queues_.emplace_back(std::make_shared<Queue>(true));
  return queue;
}

Point Context::submit(Queue& queue, Work work) {
  const std::lock_guard lock(mutex_);
  if (&queue == legacy.get()) {
    add_blocking_tails(work.after);
  } else if (queue.blocking) {
    legacy->add_tail(work.after);
  }
  return queue.push(std::move(work));
}

Points Context::work_of(Queue& queue) {
  const std::lock_guard lock(mutex_);
  Points points;
  if (&queue == legacy.get()) {
    add_blocking_tails(points);
  } else {
    queue.add_tail(points);
  }
  return points;
}

Points Context::all_work() {
  const std::lock_guard lock(mutex_);
  Points points;
  for (const auto& queue : queues_) queue->add_tail(points);
  return points;
}

void Context::await_kernels() {
  Points points;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& queue : queues_) queue->add_last_kernel(points);
  }
  await(points);
}

void Context::prepare_to_allocate() {
  if (machine().allocation_waits) await_kernels();
}

bool Context::set_peer(const Context& peer, bool enabled) {
  const std::lock_guard lock(mutex_);
  return enabled ? peers_.insert(peer.id).second : peers_.erase(peer.id) > 0;
}

bool Context::has_peer(const Context& peer) {
  const std::lock_guard lock(mutex_);
  return peers_.contains(peer.id);
}

void Context::add_blocking_tails(Points& points) {
  for (const auto& queue : queues_) {
    if (queue->blocking) queue->add_tail(points);
  }
}

void Stream::launch(std::function<void()> kernel) const {
  const Point end = submit({.run = std::move(kernel), .is_kernel = true});
  if (machine().launches_block) await({end});
}

Stream stream_of(CUstream handle) {
  if (!handle) handle = default_stream_is_per_thread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) return *streams().at(handle);
  const auto context = current_context();
  return {context, handle == CU_STREAM_LEGACY ? context->legacy : context->this_threads_queue()};
}

}  // namespace sim
