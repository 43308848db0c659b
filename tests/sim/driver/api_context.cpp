// The life of contexts, and each thread's stack of them.
#include <algorithm>
#include <array>

#include "driver/machine.h"
#include "driver/memory.h"

namespace sim {
namespace {

// No destructor: exit destroys the main thread's variables before it runs atexit handlers.
struct ContextStack {
  std::array<CUcontext, 32> handles;
  std::size_t depth;

  CUcontext top() const { return depth > 0 ? handles[depth - 1] : nullptr; }
  void push(CUcontext handle) {
    if (depth == handles.size()) die("%zu contexts were pushed and not popped", depth);
    handles[depth++] = handle;
  }
};
thread_local ContextStack stack;

struct Primary {
  const CUcontext handle = new_handle<CUcontext>();
  std::mutex mutex;
  unsigned retained = 0;
  unsigned flags = 0;
};

auto& primaries() { return immortal<std::array<Primary, kSimMaxGpus>>(); }
Primary& primary_of(CUdevice device) { return primaries()[machine().gpu_of(device)]; }

bool is_primary(CUcontext handle) {
  return std::ranges::any_of(primaries(), [&](const Primary& one) { return one.handle == handle; });
}

// A primary context can be made current even while it is inactive.
void require_bindable(CUcontext handle) {
  require(contexts().find(handle) || is_primary(handle), CUDA_ERROR_INVALID_CONTEXT);
}

void destroy(CUcontext handle) {
  const auto context = contexts().find(handle);
  if (!context) return;
  await(context->all_work());
  contexts().take(handle);
  const auto belongs = [&](const auto& object) { return object.context == context; };
  streams().erase_if(belongs);
  events().erase_if(belongs);
  modules().erase_if(belongs);
  functions().erase_if([&](const Function& function) { return belongs(*function.module); });
  for (const AllocationPtr& allocation : all_allocations()) {
    if (belongs(*allocation)) forget(*allocation);
  }
}

}  // namespace

std::shared_ptr<Context> current_context() { return context_of(nullptr); }

std::shared_ptr<Context> context_of(CUcontext handle) {
  if (!handle) handle = stack.top();
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  auto context = contexts().find(handle);
  require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

}  // namespace sim

using namespace sim;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return api(__func__, [&] {
    Primary& primary = primary_of(device);
    const std::lock_guard lock(primary.mutex);
    output(handle) = primary.handle;
    ++primary.retained;
    if (contexts().find(primary.handle)) return;
    contexts().add(std::make_shared<Context>(primary.handle, device), primary.handle);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return api(__func__, [&] {
    Primary& primary = primary_of(device);
    const std::lock_guard lock(primary.mutex);
    require(primary.retained > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--primary.retained == 0) destroy(primary.handle);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return api(__func__, [&] {
    Primary& primary = primary_of(device);
    const std::lock_guard lock(primary.mutex);
    destroy(primary.handle);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return api(__func__, [&] {
    const Primary& primary = primary_of(device);
    output(flags) = primary.flags;
    output(active) = contexts().find(primary.handle) != nullptr;
  });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return api(__func__, [&] { primary_of(device).flags = flags; });
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
  return api(__func__, [&] {
    machine().gpu_of(device);
    output(handle) = new_handle<CUcontext>();
    stack.push(contexts().add(std::make_shared<Context>(*handle, device), *handle));
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return api(__func__, [&] {
    require(contexts().find(handle) && !is_primary(handle), CUDA_ERROR_INVALID_CONTEXT);
    destroy(handle);
    if (stack.top() == handle) --stack.depth;
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return api(__func__, [&] { output(handle) = stack.top(); });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api(__func__, [&] {
    if (handle) require_bindable(handle);
    if (stack.depth > 0) --stack.depth;
    if (handle) stack.push(handle);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return api(__func__, [&] {
    require_bindable(handle);
    stack.push(handle);
  });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return api(__func__, [&] {
    require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (handle) *handle = stack.top();
    --stack.depth;
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return api(__func__, [&] { output(device) = context_of(handle)->device; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return api(__func__, [&] { await(context_of(handle)->all_work()); });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return api(__func__, [&] { output(id) = context_of(handle)->id; });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_handle, unsigned flags) {
  return api(__func__, [&] {
    require(flags == 0 && peer_handle);
    const auto context = current_context();
    const auto peer = context_of(peer_handle);
    const Link link =
        machine().link(machine().gpu_of(context->device), machine().gpu_of(peer->device));
    require(context->device != peer->device && link != Link::none,
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(context->set_peer(*peer, true), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return api(__func__, [&] {
    require(current_context()->set_peer(*context_of(peer), false),
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}
