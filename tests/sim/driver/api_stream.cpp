// Streams and events.
#include <algorithm>
#include <utility>

#include "driver/context.h"

using namespace sim;

namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

CUstream create_stream(unsigned flags, int priority) {
  require(flags <= CU_STREAM_NON_BLOCKING);
  const auto context = current_context();
  return streams().add(
      std::make_shared<Stream>(Stream{context, context->add_queue(flags != CU_STREAM_NON_BLOCKING),
                                      std::clamp(priority, kGreatestPriority, kLeastPriority)}));
}

Event::Record latest_record(CUevent handle) {
  const auto event = events().at(handle);
  const std::lock_guard lock(event->mutex);
  return event->latest;
}

void set_record(Event& event, Event::Record record) {
  const std::lock_guard lock(event.mutex);
  event.latest = std::move(record);
}

CUresult readiness(const Points& work) {
  return reached(work) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

Event::Time time_of(CUevent handle) {
  const Event::Record record = latest_record(handle);
  const bool timed = (events().at(handle)->flags & CU_EVENT_DISABLE_TIMING) == 0;
  require(timed && record.time, CUDA_ERROR_INVALID_HANDLE);
  require(reached(record.work), CUDA_ERROR_NOT_READY);
  return *record.time;
}

}  // namespace

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return api(__func__, [&] {
    current_context();
    if (least) *least = kLeastPriority;
    if (greatest) *greatest = kGreatestPriority;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return api(__func__, [&] { output(stream) = create_stream(flags, kLeastPriority); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return api(__func__, [&] { output(stream) = create_stream(flags, priority); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return api(__func__, [&] { streams().take(stream); });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return api(__func__, [&] {
    output(flags) = stream_of(stream).queue->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return api(__func__, [&] { output(priority) = stream_of(stream).priority; });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return api(__func__, [&] { output(context) = stream_of(stream).context->handle; });
}

CUresult cuStreamQuery(CUstream handle) {
  return api(__func__, [&] {
    const Stream stream = stream_of(handle);
    return readiness(stream.context->work_of(*stream.queue));
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return api(__func__, [&] { stream_of(stream).synchronize(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return api(__func__, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT);
    stream_of(stream).submit({.after = latest_record(event).work});
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return api(__func__, [&] {
    require(function != nullptr);
    stream_of(stream).submit({.run = [=] { function(data); }});
  });
}

// There are no graphs, so no stream ever captures and the mode is only remembered.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return api(__func__, [&] {
    stream_of(stream);
    output(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  static thread_local CUstreamCaptureMode threads_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return api(__func__, [&] { std::swap(output(mode), threads_mode); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return api(__func__, [&] {
    require((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0);
    output(event) = events().add(std::make_shared<Event>(current_context(), flags));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return api(__func__, [&] { events().take(event); });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return api(__func__, [&] {
    const auto event = events().at(event_handle);
    const Stream stream = stream_of(stream_handle);
    require(event->context == stream.context, CUDA_ERROR_INVALID_HANDLE);
    const auto time = std::make_shared<Event::Time>();
    set_record(*event,
               {{stream.submit({.run = [time] { *time = Event::Time::clock::now(); }})}, time});
  });
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event_handle) {
  return api(__func__, [&] {
    const auto event = events().at(event_handle);
    require(event->context == context_of(context), CUDA_ERROR_INVALID_HANDLE);
    set_record(*event, {.work = event->context->all_work()});
  });
}

CUresult cuEventQuery(CUevent event) {
  return api(__func__, [&] { return readiness(latest_record(event).work); });
}

CUresult cuEventSynchronize(CUevent event) {
  return api(__func__, [&] { await(latest_record(event).work); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api(__func__, [&] {
    output(milliseconds) =
        std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}
