// Owning types for the driver's handles.
#pragma once

#include <utility>

#include "gpu/driver.h"

namespace pmpiaccel::gpu {

// One life of a context. A reset keeps the handle, but changes the id and frees all that it held.
struct ContextRef {
  CUcontext handle = nullptr;
  unsigned long long id = 0;

  bool alive() const;
};

// Makes a context current until the end of the scope, which must not span a co_await.
class Current {
 public:
  explicit Current(const ContextRef& context) {
    CUcontext before = nullptr;
    driver.current_context(&before);
    pushed_ = before != context.handle;
    if (pushed_) driver.push_context(context.handle);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (pushed_) driver.pop_context.unchecked(&popped);
  }

 private:
  bool pushed_;
};

// Runs a clean-up in a context, unless the application has destroyed that already.
template <class CleanUp>
void clean_up_in(const ContextRef& context, CleanUp clean_up) noexcept {
  if (!context.alive() || driver.push_context.unchecked(context.handle) != CUDA_SUCCESS) return;
  clean_up();
  CUcontext popped = nullptr;
  driver.pop_context.unchecked(&popped);
}

template <class Handle, auto Release>
class Owned {
 public:
  Owned() = default;
  Owned(const ContextRef& context, Handle handle) : context_(context), handle_(handle) {}
  Owned(Owned&& other) noexcept
      : context_(other.context_), handle_(std::exchange(other.handle_, {})) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_) clean_up_in(context_, [this] { (driver.*Release).unchecked(handle_); });
  }

  Handle get() const { return handle_; }
  explicit operator bool() const { return handle_ != Handle{}; }

 private:
  ContextRef context_;
  Handle handle_{};
};

using Stream = Owned<CUstream, &Driver::destroy_stream>;
using Event = Owned<CUevent, &Driver::destroy_event>;
using DeviceMemory = Owned<CUdeviceptr, &Driver::free>;
using ImportedMemory = Owned<CUdeviceptr, &Driver::close_import>;
using Module = Owned<CUmodule, &Driver::unload_module>;
using HostRegistration = Owned<void*, &Driver::unregister_host>;

// Calls a driver function whose first argument receives the new handle.
template <class Owner, class Create, class... Arguments>
Owner create(const ContextRef& context, const Create& function, Arguments... arguments) {
  const Current current(context);
  decltype(std::declval<Owner>().get()) handle{};
  function(&handle, arguments...);
  return {context, handle};
}

}  // namespace pmpiaccel::gpu
