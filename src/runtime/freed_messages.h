// Messages whose requests the application has freed while they were under way.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "exec/progress.h"

namespace pmpiaccel::runtime {

class MessageOperation;

class FreedMessages {
 public:
  ~FreedMessages();

  static bool any_receive() { return receiving.load(std::memory_order_acquire); }

  void add(std::shared_ptr<MessageOperation> message);
  // Copies back each receive that the MPI has completed.
  void deliver(exec::Progress& progress);
  void finish_on(MPI_Comm comm, exec::Progress& progress);
  // Looks at only a few, which is enough to drop them faster than they are added.
  void tidy(exec::Progress& progress);
  // For when every rank has reached MPI_Finalize, and so has started all that it will send.
  void finish(exec::Progress& progress);

 private:
  using Messages = std::deque<std::shared_ptr<MessageOperation>>;

  template <class Body>
  void exclusively(Body body);

  static inline std::atomic<bool> receiving = false;
  // An error handler that is called under it may make MPI calls.
  std::recursive_mutex mutex_;
  bool busy_ = false;
  Messages sends_;
  Messages receives_;
};

void deliver_freed_receives() noexcept;

// For the end of each call from which the application may learn that a message has arrived.
inline int after_freed_receives(int code) {
  if (FreedMessages::any_receive()) [[unlikely]]
    deliver_freed_receives();
  return code;
}

}  // namespace pmpiaccel::runtime
