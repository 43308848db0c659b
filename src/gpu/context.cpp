#include "gpu/context.h"

#include <algorithm>
#include <climits>

#include "gpu/pinned_pool.h"

namespace pmpiaccel::gpu {

namespace {

// A datatype's parts in two allocations that lie side by side have become one row, which the driver
// may refuse.
void copy_row(std::uintptr_t to, std::uintptr_t from, std::size_t bytes, CUstream stream) {
  const CUresult result = driver.copy.unchecked(to, from, bytes, stream);
  if (result == CUDA_SUCCESS) return;
  std::size_t first = bytes;
  for (const std::uintptr_t address : {to, from}) {
    const Range allocation = allocation_range(address);
    if (allocation.end != 0) first = std::min(first, allocation.end - address);
  }
  if (result != CUDA_ERROR_INVALID_VALUE || first == bytes)
    throw_driver_error(driver.copy.name, result);
  driver.copy(to, from, first, stream);
  copy_row(to + first, from + first, bytes - first, stream);
}

}  // namespace

// Any other failure says nothing of the context. To take it for gone would skip clean-ups, and so
// leave NCCL's kernels running, or pages pinned that are about to be unmapped.
bool ContextRef::alive() const {
  unsigned long long now = 0;
  switch (driver.context_id.unchecked(handle, &now)) {
    case CUDA_SUCCESS:
      return now == id;
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_VALUE:
      return false;
    default:
      return true;
  }
}

Marker::~Marker() {
  if (event_) context_->give_back(std::move(event_));
}

bool Marker::passed() {
  if (!event_) return true;
  const Current current(context_->ref());
  if (!driver.query_event.ready(event_.get())) return false;
  context_->give_back(std::move(event_));
  return true;
}

Context::Context(const ContextRef& ref, std::size_t scratch_bytes)
    : ref_(ref), scratch_bytes_(scratch_bytes) {
  const Current current(ref_);
  driver.context_device(&device_);
  name_ = name_device(device_);
  numa_domain_ = numa_domain_of(device_);
  kernels_.emplace(ref_, device_);
  driver.device_memory(&memory_bytes_, device_);
  // Peers wait for our kernels, so these go ahead of the application's.
  int lowest = 0;
  int highest = 0;
  driver.stream_priorities(&lowest, &highest);
  for (Stream& stream : streams_) {
    stream = create<Stream>(ref_, driver.create_stream, CU_STREAM_NON_BLOCKING, highest);
  }
}

bool Context::is_primary() const {
  unsigned flags = 0;
  int active = 0;
  driver.primary_state(device_, &flags, &active);
  if (active == 0) return false;  // retaining it would create it
  CUcontext primary = nullptr;
  driver.retain_primary(&primary, device_);
  driver.release_primary(device_);
  return primary == ref_.handle;
}

Marker Context::mark_application_work(Order order) {
  if (order == Order::none) return {};
  const Current current(ref_);
  if (order == Order::default_stream) {
    return driver.query_stream.ready(CU_STREAM_LEGACY) ? Marker() : mark(CU_STREAM_LEGACY);
  }
  if (driver.record_context.unchecked == nullptr) {
    driver.synchronize_context();
    return {};
  }
  Event event = take_event();
  driver.record_context(ref_.handle, event.get());
  return {*this, std::move(event)};
}

Marker Context::mark(CUstream stream) {
  const Current current(ref_);
  Event event = take_event();
  driver.record_event(event.get(), stream);
  return {*this, std::move(event)};
}

void Context::copy(CUstream stream, const Rectangle& rectangle) const {
  const Current current(ref_);
  const auto fits = [&](std::int64_t pitch) { return pitch >= rectangle.bytes && pitch < INT_MAX; };
  if (rectangle.rows > 1 && fits(rectangle.to_pitch) && fits(rectangle.from_pitch)) {
    const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .srcDevice = rectangle.from,
                             .srcPitch = static_cast<std::size_t>(rectangle.from_pitch),
                             .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .dstDevice = rectangle.to,
                             .dstPitch = static_cast<std::size_t>(rectangle.to_pitch),
                             .WidthInBytes = static_cast<std::size_t>(rectangle.bytes),
                             .Height = static_cast<std::size_t>(rectangle.rows)};
    // The driver refuses rows that lie in different allocations, which a datatype may describe.
    const CUresult result = driver.copy_2d.unchecked(&copy, stream);
    if (result == CUDA_SUCCESS) return;
    if (result != CUDA_ERROR_INVALID_VALUE) throw_driver_error(driver.copy_2d.name, result);
  }
  for (std::int64_t row = 0; row < rectangle.rows; ++row) {
    copy_row(rectangle.to + row * rectangle.to_pitch, rectangle.from + row * rectangle.from_pitch,
             rectangle.bytes, stream);
  }
}

bool Context::is_idle(CUstream stream) const {
  const Current current(ref_);
  return driver.query_stream.ready(stream);
}

bool Context::stopped(CUstream stream) const noexcept {
  bool running = false;
  clean_up_in(ref_,
              [&] { running = driver.query_stream.unchecked(stream) == CUDA_ERROR_NOT_READY; });
  return !running;
}

Workspace& Context::workspace() {
  if (!workspace_)
    workspace_ =
        std::make_unique<Workspace>(ref_, *kernels_, streams_.back().get(), scratch_bytes_);
  return *workspace_;
}

void Context::load_kernels() {
  workspace();
  kernels_->load_all();
}

void Context::pin_window(void* window, std::size_t bytes) {
  if (!window_) window_ = try_to_pin(*this, window, bytes);
}

Event Context::take_event() {
  const std::scoped_lock lock(events_mutex_);
  if (idle_events_.empty())
    return create<Event>(ref_, driver.create_event, CU_EVENT_DISABLE_TIMING);
  Event event = std::move(idle_events_.back());
  idle_events_.pop_back();
  return event;
}

void Context::give_back(Event event) {
  constexpr std::size_t kMaxIdleEvents = 64;
  const std::scoped_lock lock(events_mutex_);
  if (idle_events_.size() < kMaxIdleEvents) idle_events_.push_back(std::move(event));
}

Contexts::~Contexts() {
  contexts_.clear();
  for (const CUdevice device : retained_) driver.release_primary.unchecked(device);
}

std::shared_ptr<Context> Contexts::of(const Location& location) {
  if (location.kind == Kind::unknown)
    throw_driver_error(driver.pointer_attributes.name, static_cast<CUresult>(location.failure));
  ContextRef ref{location.context != nullptr ? location.context : context_on(location.ordinal)};
  driver.context_id(ref.handle, &ref.id);
  return find_or_add(ref);
}

std::shared_ptr<Context> Contexts::current() {
  ContextRef ref;
  if (!driver.loaded || driver.current_context.unchecked(&ref.handle) != CUDA_SUCCESS ||
      ref.handle == nullptr || driver.context_id.unchecked(ref.handle, &ref.id) != CUDA_SUCCESS) {
    return nullptr;
  }
  return find_or_add(ref);
}

std::shared_ptr<Context> Contexts::find_or_add(const ContextRef& ref) {
  const std::scoped_lock lock(mutex_);
  for (const auto& context : contexts_) {
    if (context->ref().id == ref.id) return context;
  }
  std::erase_if(contexts_, [](const auto& context) { return !context->ref().alive(); });
  return contexts_.emplace_back(std::make_shared<Context>(ref, scratch_bytes_));
}

// For memory that belongs to no context: the thread's own if it is on that GPU, else the primary.
CUcontext Contexts::context_on(int ordinal) {
  CUdevice device = 0;
  driver.device(&device, ordinal);
  CUcontext context = nullptr;
  CUdevice current_device = 0;
  driver.current_context(&context);
  if (context != nullptr && driver.context_device.unchecked(&current_device) == CUDA_SUCCESS &&
      current_device == device) {
    return context;
  }
  // Retained each time, because that also revives it after a reset; one reference is kept.
  driver.retain_primary(&context, device);
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(retained_, device) == retained_.end()) {
    retained_.push_back(device);
  } else {
    driver.release_primary(device);
  }
  return context;
}

void ignore_captures_on_this_thread() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (driver.loaded) driver.exchange_capture_mode.unchecked(&mode);
}

}  // namespace pmpiaccel::gpu
