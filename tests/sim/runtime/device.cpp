// Errors, devices and their primary contexts.
#include <array>
#include <mutex>
#include <utility>

#include "runtime/api.h"

namespace sim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

// The runtime's one reference to each primary context. The handle outlives a reset.
struct Primary {
  CUcontext handle;
  bool retained;
};
std::array<Primary, kSimMaxGpus> primaries;
std::mutex primaries_mutex;

CUresult retain(int device, CUcontext& handle) {
  unsigned flags = 0;
  int active = 0;
  const CUresult result = cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (result != CUDA_SUCCESS) return result;
  const std::lock_guard lock(primaries_mutex);
  Primary& primary = primaries[device];
  if (!primary.retained || !active) {
    if (primary.retained) cuDevicePrimaryCtxRelease(device);
    cuDevicePrimaryCtxRetain(&primary.handle, device);
    primary.retained = true;
  }
  handle = primary.handle;
  return CUDA_SUCCESS;
}

CUresult use_device(int device) {
  CUcontext handle = nullptr;
  return in_turn([&] { return retain(device, handle); }, [&] { return cuCtxSetCurrent(handle); });
}

int current_device() {
  CUdevice device = 0;
  CUcontext handle = nullptr;
  if (cuCtxGetDevice(&device) == CUDA_SUCCESS || cuCtxGetCurrent(&handle) != CUDA_SUCCESS)
    return device;
  // After a reset the inactive primary context is still current, and still names the device.
  const std::lock_guard lock(primaries_mutex);
  for (int candidate = 0; handle && candidate < kSimMaxGpus; ++candidate) {
    if (primaries[candidate].handle == handle) return candidate;
  }
  return 0;
}

CUresult reset_device() {
  const int device = current_device();
  const std::lock_guard lock(primaries_mutex);
  if (std::exchange(primaries[device].retained, false)) cuDevicePrimaryCtxRelease(device);
  return cuDevicePrimaryCtxReset(device);
}

const char* describe(cudaError_t error, bool by_name) {
  switch (error) {
#define ERROR(driver, runtime, description)                  \
  case runtime:                                              \
    static_assert(static_cast<int>(driver) == int{runtime}); \
    return by_name ? #runtime : (description);
#include "errors.def"
    default:
      return "unrecognized error code";
  }
}

void read_attributes(cudaDeviceProp& p, int device) {
  const auto get = [device](cudaDeviceAttr attribute) {
    int value = 0;
    cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(attribute), device);
    return value;
  };
  p.major = get(cudaDevAttrComputeCapabilityMajor);
  p.minor = get(cudaDevAttrComputeCapabilityMinor);
  p.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  p.warpSize = get(cudaDevAttrWarpSize);
  p.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
  p.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  p.maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
  for (int axis = 0; axis < 3; ++axis) {
    p.maxThreadsDim[axis] = get(static_cast<cudaDeviceAttr>(cudaDevAttrMaxBlockDimX + axis));
    p.maxGridSize[axis] = get(static_cast<cudaDeviceAttr>(cudaDevAttrMaxGridDimX + axis));
  }
  p.sharedMemPerBlock = get(cudaDevAttrMaxSharedMemoryPerBlock);
  p.memPitch = get(cudaDevAttrMaxPitch);
  p.pciDomainID = get(cudaDevAttrPciDomainId);
  p.pciBusID = get(cudaDevAttrPciBusId);
  p.pciDeviceID = get(cudaDevAttrPciDeviceId);
  p.asyncEngineCount = get(cudaDevAttrAsyncEngineCount);
  p.canMapHostMemory = get(cudaDevAttrCanMapHostMemory);
  p.canUseHostPointerForRegisteredMem = get(cudaDevAttrCanUseHostPointerForRegisteredMem);
  p.concurrentKernels = get(cudaDevAttrConcurrentKernels);
  p.concurrentManagedAccess = get(cudaDevAttrConcurrentManagedAccess);
  p.hostRegisterSupported = get(cudaDevAttrHostRegisterSupported);
  p.managedMemory = get(cudaDevAttrManagedMemory);
  p.memoryPoolsSupported = get(cudaDevAttrMemoryPoolsSupported);
  p.streamPrioritiesSupported = get(cudaDevAttrStreamPrioritiesSupported);
  p.unifiedAddressing = get(cudaDevAttrUnifiedAddressing);
}

}  // namespace

cudaError_t remember(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

CUresult bind_context() {
  CUdevice device = 0;
  return cuCtxGetDevice(&device) == CUDA_SUCCESS ? CUDA_SUCCESS : use_device(current_device());
}

}  // namespace sim

using namespace sim;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return describe(error, true); }
const char* cudaGetErrorString(cudaError_t error) { return describe(error, false); }

cudaError_t cudaRuntimeGetVersion(int* version) { return remember(put(version, CUDART_VERSION)); }

cudaError_t cudaDriverGetVersion(int* version) {
  const Inside inside;
  return remember(cuDriverGetVersion(version));
}

cudaError_t cudaGetDeviceCount(int* count) {
  put(count, 0);
  return device_api(__func__, [&] { return cuDeviceGetCount(count); });
}

cudaError_t cudaSetDevice(int device) {
  return device_api(__func__, [&] { return use_device(device); });
}

cudaError_t cudaGetDevice(int* device) {
  return device_api(__func__, [&] { return put(device, current_device()); });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return device_api(__func__, [&] { return cuDevicePrimaryCtxSetFlags(current_device(), flags); });
}

cudaError_t cudaDeviceReset() {
  return device_api(__func__, [] { return reset_device(); });
}

cudaError_t cudaDeviceSynchronize() {
  return api(__func__, [] { return cuCtxSynchronize(); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return device_api(__func__, [&] {
    return cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return device_api(
      __func__, [&] { return put(properties, cudaDeviceProp{}); },
      [&] { return cuDeviceGetName(properties->name, sizeof properties->name, device); },
      [&] { return cuDeviceGetUuid(&properties->uuid, device); },
      [&] {
        read_attributes(*properties, device);
        return cuDeviceTotalMem(&properties->totalGlobalMem, device);
      });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return device_api(__func__, [&] { return cuDeviceGetPCIBusId(id, length, device); });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return device_api(__func__, [&] { return cuDeviceGetByPCIBusId(device, id); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return device_api(__func__, [&] { return cuDeviceCanAccessPeer(can, device, peer); });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return device_api(__func__, [&] {
    return cuDeviceGetP2PAttribute(value, static_cast<CUdevice_P2PAttribute>(attribute), from, to);
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  CUcontext context = nullptr;
  return api(
      __func__, [&] { return retain(peer, context); },
      [&] { return cuCtxEnablePeerAccess(context, flags); });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  CUcontext context = nullptr;
  return api(
      __func__, [&] { return retain(peer, context); },
      [&] { return cuCtxDisablePeerAccess(context); });
}
