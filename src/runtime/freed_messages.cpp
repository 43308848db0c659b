#include "runtime/freed_messages.h"

#include <algorithm>

#include "runtime/job.h"
#include "runtime/message_operation.h"

namespace pmpiaccel::runtime {
namespace {

constexpr std::size_t kFew = 4;

// Waits for nothing but the GPU.
bool has_ended(MessageOperation& message, exec::Progress& progress) {
  bool ended = false;
  progress.wait_until([&] {
    ended = message.poll();
    return ended || message.waits_for_mpi();
  });
  if (ended) message.report();
  return ended;
}

// Checks that many, in turn. Each leaves the queue meanwhile, so that others may be added.
template <class Messages>
void drop_ended(Messages& messages, std::size_t count, exec::Progress& progress) {
  for (count = std::min(count, messages.size()); count > 0; --count) {
    auto message = std::move(messages.front());
    messages.pop_front();
    if (!has_ended(*message, progress)) messages.push_back(std::move(message));
  }
}

[[gnu::used]] const void* kept_for_good = nullptr;

}  // namespace

// The pool that an unmatched send would give its memory back to has gone by now.
FreedMessages::~FreedMessages() {
  if (!sends_.empty()) kept_for_good = new (std::nothrow) Messages(std::move(sends_));
}

template <class Body>
void FreedMessages::exclusively(Body body) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(busy_, true)) return;
  body();
  busy_ = false;
  receiving = !receives_.empty();
}

void FreedMessages::add(std::shared_ptr<MessageOperation> message) {
  const std::scoped_lock lock(mutex_);
  (message->receives() ? receives_ : sends_).push_back(std::move(message));
}

void FreedMessages::deliver(exec::Progress& progress) {
  exclusively([&] {
    drop_ended(receives_, receives_.size(), progress);
    drop_ended(sends_, kFew, progress);  // a send only holds memory
  });
}

void FreedMessages::tidy(exec::Progress& progress) {
  exclusively([&] {
    for (Messages* messages : {&receives_, &sends_}) drop_ended(*messages, kFew, progress);
  });
}

void FreedMessages::finish_on(MPI_Comm comm, exec::Progress& progress) {
  const auto none_left = [&](Messages& messages) {
    drop_ended(messages, messages.size(), progress);
    return std::ranges::count(messages, comm, &MessageOperation::error_comm) == 0;
  };
  progress.wait_until([&] {
    bool finished = true;
    exclusively([&] {
      finished = none_left(sends_);
      finished &= none_left(receives_);
    });
    return finished;
  });
}

// A message that nothing matches must not hold up the job. Such a send keeps its memory for good.
void FreedMessages::finish(exec::Progress& progress) {
  constexpr std::chrono::seconds kTimeToMatch{2};
  const auto deadline = std::chrono::steady_clock::now() + kTimeToMatch;
  const auto all_ended = [&](Messages& messages) {
    drop_ended(messages, messages.size(), progress);
    return messages.empty();
  };
  exclusively([&] {
    progress.wait_until([&] {
      const bool sent = all_ended(sends_);
      return (all_ended(receives_) && sent) || std::chrono::steady_clock::now() > deadline;
    });
    for (const auto& message : receives_) message->cancel();
    progress.wait_until([&] { return all_ended(receives_); });
  });
}

void deliver_freed_receives() noexcept {
  Job& job = *started_job.load(std::memory_order_acquire);
  job.requests.freed.deliver(*job.progress);
}

}  // namespace pmpiaccel::runtime
