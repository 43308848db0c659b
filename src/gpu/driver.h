// The CUDA driver, behind function pointers, so that the library starts on a machine without one.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "base/error.h"

// So that a library built with an earlier toolkit still uses what a later driver has.
#if CUDA_VERSION < 12040
using PFN_cuFuncLoad_v12040 = CUresult (*)(CUfunction);
#endif
#if CUDA_VERSION < 12050
using PFN_cuCtxRecordEvent_v12050 = CUresult (*)(CUcontext, CUevent);
#endif

namespace pmpiaccel::gpu {

// Member, function, and the version of its interface that the calls here are written for.
#define PMPIACCEL_DRIVER_FUNCTIONS(X)                     \
  X(error_name, cuGetErrorName, 6000)                     \
  X(pointer_attributes, cuPointerGetAttributes, 7000)     \
  X(current_context, cuCtxGetCurrent, 4000)               \
  X(push_context, cuCtxPushCurrent, 4000)                 \
  X(pop_context, cuCtxPopCurrent, 4000)                   \
  X(context_device, cuCtxGetDevice, 2000)                 \
  X(context_id, cuCtxGetId, 12000)                        \
  X(synchronize_context, cuCtxSynchronize, 2000)          \
  X(stream_priorities, cuCtxGetStreamPriorityRange, 5050) \
  X(primary_state, cuDevicePrimaryCtxGetState, 7000)      \
  X(retain_primary, cuDevicePrimaryCtxRetain, 7000)       \
  X(release_primary, cuDevicePrimaryCtxRelease, 11000)    \
  X(device, cuDeviceGet, 2000)                            \
  X(device_count, cuDeviceGetCount, 2000)                 \
  X(device_memory, cuDeviceTotalMem, 3020)                \
  X(device_uuid, cuDeviceGetUuid, 11040)                  \
  X(device_bus_id, cuDeviceGetPCIBusId, 4010)             \
  X(device_attribute, cuDeviceGetAttribute, 2000)         \
  X(can_access_peer, cuDeviceCanAccessPeer, 4000)         \
  X(peer_attribute, cuDeviceGetP2PAttribute, 8000)        \
  X(create_stream, cuStreamCreateWithPriority, 5050)      \
  X(destroy_stream, cuStreamDestroy, 4000)                \
  X(query_stream, cuStreamQuery, 2000)                    \
  X(synchronize_stream, cuStreamSynchronize, 2000)        \
  X(create_event, cuEventCreate, 2000)                    \
  X(record_event, cuEventRecord, 2000)                    \
  X(query_event, cuEventQuery, 2000)                      \
  X(destroy_event, cuEventDestroy, 4000)                  \
  X(allocate, cuMemAlloc, 3020)                           \
  X(free, cuMemFree, 3020)                                \
  X(fill, cuMemsetD8Async, 3020)                          \
  X(copy, cuMemcpyAsync, 4000)                            \
  X(copy_2d, cuMemcpy2DAsync, 3020)                       \
  X(register_host, cuMemHostRegister, 6050)               \
  X(unregister_host, cuMemHostUnregister, 4000)           \
  X(host_device_pointer, cuMemHostGetDevicePointer, 3020) \
  X(export_memory, cuIpcGetMemHandle, 4010)               \
  X(import_memory, cuIpcOpenMemHandle, 11000)             \
  X(close_import, cuIpcCloseMemHandle, 4010)              \
  X(load_module, cuModuleLoadData, 2000)                  \
  X(unload_module, cuModuleUnload, 2000)                  \
  X(module_function, cuModuleGetFunction, 2000)           \
  X(launch, cuLaunchKernel, 4000)                         \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010)

// Null under a driver older than the version.
#define PMPIACCEL_LATER_DRIVER_FUNCTIONS(X) \
  X(load_function, cuFuncLoad, 12040)       \
  X(record_context, cuCtxRecordEvent, 12050)

[[noreturn]] void throw_driver_error(const char* function, CUresult result);

template <class Pointer>
struct DriverFunction {
  const char* name;
  Pointer unchecked = nullptr;

  // Throws Error on failure.
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    const CUresult result = unchecked(arguments...);
    if (result != CUDA_SUCCESS) throw_driver_error(name, result);
  }

  // For queries: false if not ready.
  template <class Handle>
  bool ready(Handle handle) const {
    const CUresult result = unchecked(handle);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) throw_driver_error(name, result);
    return result == CUDA_SUCCESS;
  }
};

struct Driver {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PMPIACCEL_MEMBER(member, function, version) \
  DriverFunction<PFN_##function##_v##version> member{#function};
  PMPIACCEL_DRIVER_FUNCTIONS(PMPIACCEL_MEMBER)
  PMPIACCEL_LATER_DRIVER_FUNCTIONS(PMPIACCEL_MEMBER)
#undef PMPIACCEL_MEMBER
  // NOLINTEND(bugprone-macro-parentheses)
  bool loaded = false;
};

extern constinit Driver driver;

// Fills in `driver` if one is installed. Never initialises CUDA: that is for the application.
void load_driver();

}  // namespace pmpiaccel::gpu
