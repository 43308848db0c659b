// Work that is written as straight code, and advanced by whichever thread polls it.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <utility>

namespace pmpiaccel::exec {

// Grows whenever a task gets past a wait on this thread, which tells a poller not to sleep.
inline constinit thread_local std::uint64_t resumptions = 0;

// Keeps a thread's last few coroutine frames: malloc would take a fifth of a small call's time.
class Frames {
 public:
  static void* take(std::size_t bytes) {
    if (bytes > kBytes) return ::operator new(bytes);
    return own_.count > 0 ? own_.idle[--own_.count] : ::operator new(kBytes);
  }
  static void give_back(void* frame, std::size_t bytes) {
    if (bytes > kBytes || own_.count == own_.room) return make_room_or_free(frame);
    own_.idle[own_.count++] = frame;
  }

 private:
  static constexpr std::size_t kBytes = 768;
  static constexpr unsigned kKept = 8;
  struct Kept {
    void* idle[kKept];
    unsigned count;
    unsigned room;  // 0 before the thread's first frame, and as it ends
  };

  static void make_room_or_free(void* frame);

  static inline constinit thread_local Kept own_{};
};

// A coroutine that can `co_await until(condition)` or `co_await` another Task. It starts at its
// first poll. What it refers to must outlive it.
class [[nodiscard]] Task {
 public:
  struct promise_type {
    bool (*ready)(void*) = nullptr;
    void* awaiter = nullptr;
    std::exception_ptr error;

    // NOLINTNEXTLINE(misc-new-delete-overloads): the sized one is its pair.
    static void* operator new(std::size_t bytes) { return Frames::take(bytes); }
    static void operator delete(void* frame, std::size_t bytes) { Frames::give_back(frame, bytes); }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    // NOLINTBEGIN(readability-convert-member-functions-to-static)
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    // NOLINTEND(readability-convert-member-functions-to-static)
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }
  };
  using Handle = std::coroutine_handle<promise_type>;

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs until the task must wait. Returns true once it has ended, or throws what it threw.
  bool poll() {
    if (!handle_) return true;
    promise_type& promise = handle_.promise();
    if (!handle_.done()) {
      if (promise.ready != nullptr && !promise.ready(promise.awaiter)) return false;
      ++resumptions;
      handle_.resume();
    }
    if (promise.error) std::rethrow_exception(promise.error);
    return handle_.done();
  }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

template <class Condition>
class Until {
 public:
  explicit Until(Condition condition) : condition_(condition) {}

  bool await_ready() { return condition_(); }
  void await_suspend(Task::Handle task) {
    task.promise().awaiter = this;
    task.promise().ready = [](void* self) { return static_cast<Until*>(self)->check(); };
  }
  void await_resume() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  bool check() noexcept {
    try {
      return condition_();
    } catch (...) {
      error_ = std::current_exception();
      return true;
    }
  }

  Condition condition_;
  std::exception_ptr error_;
};

// What the condition throws is thrown in the task.
template <class Condition>
Until<Condition> until(Condition condition) {
  return Until<Condition>(condition);
}

// `watch` is called at each poll that must wait on, and throws if the wait is in vain.
template <class Condition, class Watch>
auto until(Condition condition, Watch watch) {
  return until([=] {
    if (condition()) return true;
    watch();
    return false;
  });
}

inline auto operator co_await(Task&& task) {
  return until([&task] { return task.poll(); });
}

// Hands control back to the poller once.
inline auto next_poll() {
  return until([waited = false]() mutable { return std::exchange(waited, true); });
}

}  // namespace pmpiaccel::exec
