// What the library keeps in one of the application's CUDA contexts.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/settings.h"
#include "gpu/device.h"
#include "gpu/handles.h"
#include "gpu/pointers.h"
#include "gpu/workspace.h"

namespace pmpiaccel::gpu {

class Context;

// A point in a stream's work. The default one has been passed. Must not outlive its context.
class Marker {
 public:
  Marker() = default;
  Marker(Context& context, Event event) : context_(&context), event_(std::move(event)) {}
  Marker(Marker&&) = default;
  Marker& operator=(Marker&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(event_, other.event_);
    return *this;
  }
  ~Marker();

  bool passed();

 private:
  Context* context_ = nullptr;
  Event event_;
};

struct Rectangle {
  std::uintptr_t to;
  std::uintptr_t from;
  std::int64_t bytes;
  std::int64_t rows;
  std::int64_t to_pitch;
  std::int64_t from_pitch;
};

class Context {
 public:
  static constexpr std::size_t kStreams = 3;

  Context(const ContextRef& ref, std::size_t scratch_bytes);

  const ContextRef& ref() const { return ref_; }
  CUdevice device() const { return device_; }
  const DeviceName& name() const { return name_; }
  int numa_domain() const { return numa_domain_; }
  std::size_t memory_bytes() const { return memory_bytes_; }
  bool is_primary() const;
  // None of them waits for the legacy stream, or holds it up.
  CUstream stream(std::size_t index) const { return streams_[index].get(); }

  // The application's work that a call made now must come after.
  Marker mark_application_work(Order order);
  Marker mark(CUstream stream);
  void copy(CUstream stream, const Rectangle& rectangle) const;
  bool is_idle(CUstream stream) const;
  // The same for a clean-up: also true once the context has failed or is gone.
  bool stopped(CUstream stream) const noexcept;

  // These make what they need at first use, and are for the call whose turn it is.
  Workspace& workspace();
  void pin_window(void* window, std::size_t bytes);
  // Makes the workspace too.
  void load_kernels();
  bool kernels_loaded() const { return kernels_->all_loaded(); }
  Kernels& kernels() { return *kernels_; }

 private:
  friend class Marker;
  Event take_event();
  void give_back(Event event);

  ContextRef ref_;
  CUdevice device_ = 0;
  DeviceName name_;
  int numa_domain_ = -1;
  std::size_t memory_bytes_ = 0;
  std::size_t scratch_bytes_;
  std::array<Stream, kStreams> streams_;
  std::mutex events_mutex_;
  std::vector<Event> idle_events_;
  std::optional<Kernels> kernels_;
  std::unique_ptr<Workspace> workspace_;
  std::optional<HostRegistration> window_;
};

// All the contexts that buffers have been seen in.
class Contexts {
 public:
  explicit Contexts(std::size_t scratch_bytes) : scratch_bytes_(scratch_bytes) {}
  Contexts(const Contexts&) = delete;
  Contexts& operator=(const Contexts&) = delete;
  ~Contexts();

  std::shared_ptr<Context> of(const Location& location);
  // Null if the calling thread has none.
  std::shared_ptr<Context> current();

 private:
  std::shared_ptr<Context> find_or_add(const ContextRef& ref);
  CUcontext context_on(int ordinal);

  std::size_t scratch_bytes_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Context>> contexts_;
  std::vector<CUdevice> retained_;
};

// Our own threads never take part in a graph capture, and must not break the application's.
void ignore_captures_on_this_thread();

}  // namespace pmpiaccel::gpu
