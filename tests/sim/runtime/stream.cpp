// Streams and events. Their handles and flags are the driver's.
#include <functional>
#include <memory>

#include "runtime/api.h"

using namespace sim;

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return api(__func__, [&] { return cuCtxGetStreamPriorityRange(least, greatest); });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return api(__func__, [&] { return cuStreamCreate(stream, CU_STREAM_DEFAULT); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api(__func__, [&] { return cuStreamCreate(stream, flags); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return api(__func__, [&] { return cuStreamCreateWithPriority(stream, flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api(__func__, [&] { return cuStreamDestroy(stream); });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return api(__func__, [&] { return cuStreamGetFlags(stream, flags); });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return api(__func__, [&] { return cuStreamGetPriority(stream, priority); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api(__func__, [&] { return cuStreamQuery(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api(__func__, [&] { return cuStreamSynchronize(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return api(__func__, [&] { return cuStreamWaitEvent(stream, event, flags); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return api(__func__, [&] {
    return cuStreamIsCapturing(stream, reinterpret_cast<CUstreamCaptureStatus*>(status));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return api(__func__, [&] { return cuLaunchHostFunc(stream, function, data); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return api(__func__, [&] { return cuEventCreate(event, CU_EVENT_DEFAULT); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api(__func__, [&] { return cuEventCreate(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api(__func__, [&] { return cuEventDestroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api(__func__, [&] { return cuEventRecord(event, stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api(__func__, [&] { return cuEventQuery(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api(__func__, [&] { return cuEventSynchronize(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api(__func__, [&] { return cuEventElapsedTime(milliseconds, start, end); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  using Job = std::function<void()>;
  const auto run_once = [](void* job) { (*std::unique_ptr<Job>(static_cast<Job*>(job)))(); };
  return api(__func__, [&] {
    auto* job = new Job([=] { callback(stream, cudaSuccess, data); });
    const CUresult result = cuLaunchHostFunc(stream, run_once, job);
    if (result != CUDA_SUCCESS) delete job;
    return result;
  });
}

SIM_EXPORT_PER_THREAD(cudaEventRecord, _ptsz)
SIM_EXPORT_PER_THREAD(cudaLaunchHostFunc, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamAddCallback, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamGetFlags, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamGetPriority, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamIsCapturing, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamQuery, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamSynchronize, _ptsz)
SIM_EXPORT_PER_THREAD(cudaStreamWaitEvent, _ptsz)
