// Contexts, and the streams, events and modules that end with them.
#pragma once

#include <chrono>
#include <set>
#include <thread>

#include "driver/api.h"
#include "driver/queue.h"

namespace sim {

// One life of a context. A reset ends it; the primary context's handle then gets a new one.
class Context {
 public:
  static constexpr const char* kName = "context";

  Context(CUcontext own_handle, CUdevice own_device) : handle(own_handle), device(own_device) {}

  std::shared_ptr<Queue> add_queue(bool blocking);
  std::shared_ptr<Queue> this_threads_queue();
  // Queues `work` behind whatever the legacy stream's rules put ahead of it.
  Point submit(Queue& queue, Work work);
  // What must finish before `queue` counts as idle.
  Points work_of(Queue& queue);
  Points all_work();
  void await_kernels();
  // Allocating memory may wait for kernels on a real GPU, and does so here on request.
  void prepare_to_allocate();

  // Returns false if nothing changed.
  bool set_peer(const Context& peer, bool enabled);
  bool has_peer(const Context& peer);

  const CUcontext handle;
  const CUdevice device;
  const std::uint64_t id = next_id();
  const std::shared_ptr<Queue> legacy = std::make_shared<Queue>(true);

 private:
  void add_blocking_tails(Points& points);

  std::mutex mutex_;
  std::vector<std::shared_ptr<Queue>> queues_{legacy};
  std::map<std::thread::id, std::shared_ptr<Queue>> per_thread_;
  std::set<std::uint64_t> peers_;
};

struct Stream {
  static constexpr const char* kName = "stream";
  std::shared_ptr<Context> context;
  std::shared_ptr<Queue> queue;
  int priority = 0;

  Point submit(Work work) const { return context->submit(*queue, std::move(work)); }
  // Honours CUDA_LAUNCH_BLOCKING.
  void launch(std::function<void()> kernel) const;
  void synchronize() const { await(context->work_of(*queue)); }
};

struct Event {
  static constexpr const char* kName = "event";
  using Time = std::chrono::steady_clock::time_point;
  struct Record {
    Points work;
    std::shared_ptr<Time> time;  // null if never recorded
  };

  std::shared_ptr<Context> context;
  unsigned flags;
  std::mutex mutex;
  Record latest;
};

struct Module {
  static constexpr const char* kName = "module";
  std::shared_ptr<Context> context;
};

struct Kernel;
struct Function {
  static constexpr const char* kName = "function";
  std::shared_ptr<Module> module;
  const Kernel& kernel;
  std::atomic<bool> loaded;
};

inline auto& contexts() { return immortal<Handles<CUcontext, Context>>(); }
inline auto& streams() { return immortal<Handles<CUstream, Stream>>(); }
inline auto& events() { return immortal<Handles<CUevent, Event>>(); }
inline auto& modules() { return immortal<Handles<CUmodule, Module>>(); }
inline auto& functions() { return immortal<Handles<CUfunction, Function>>(); }

std::shared_ptr<Context> current_context();
// Null stands for the current context.
std::shared_ptr<Context> context_of(CUcontext handle);
Stream stream_of(CUstream handle);

}  // namespace sim
