// Memory: allocating, copying, filling and asking about it.
#include <array>
#include <bit>

#include "runtime/api.h"

using namespace sim;

namespace {

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr* address_slot(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

// The one description that serves flat and pitched copies of every kind.
CUDA_MEMCPY2D describe(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, cudaMemcpyKind kind) {
  const auto type = [kind](cudaMemcpyKind device_side) {
    const bool claimed = kind == device_side || kind == cudaMemcpyDeviceToDevice;
    return claimed ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED;
  };
  return {.srcMemoryType = type(cudaMemcpyDeviceToHost),
          .srcDevice = address(from),
          .srcPitch = from_pitch,
          .dstMemoryType = type(cudaMemcpyHostToDevice),
          .dstDevice = address(to),
          .dstPitch = to_pitch,
          .WidthInBytes = width,
          .Height = height};
}

CUresult query(cudaPointerAttributes& result, const void* pointer) {
  unsigned type = 0;
  unsigned managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                        CU_POINTER_ATTRIBUTE_HOST_POINTER};
  std::array<void*, attributes.size()> data{&type, &managed, &result.device, &result.devicePointer,
                                            &result.hostPointer};
  const CUresult outcome =
      cuPointerGetAttributes(data.size(), attributes.data(), data.data(), address(pointer));
  result.type = managed ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  if (type == 0) result.hostPointer = const_cast<void*>(pointer);
  return outcome;
}

}  // namespace

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api(__func__, [&] { return cuMemGetInfo(free, total); });
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return api(__func__, [&] {
    return bytes == 0 ? put(pointer, nullptr) : cuMemAlloc(address_slot(pointer), bytes);
  });
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    return bytes == 0 ? put(pointer, nullptr)
                      : cuMemAllocManaged(address_slot(pointer), bytes, flags);
  });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return api(__func__,
             [&] { return cuMemAllocPitch(address_slot(pointer), pitch, width, height, 4); });
}

cudaError_t cudaFree(void* pointer) {
  return api(__func__, [&] { return cuMemFree(address(pointer)); });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return api(__func__, [&] { return cuDeviceGetDefaultMemPool(pool, device); });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return api(__func__, [&] { return cuMemAllocAsync(address_slot(pointer), bytes, stream); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return api(__func__, [&] { return cuMemFreeAsync(address(pointer), stream); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return api(__func__, [&] { return cuMemAllocHost(pointer, bytes); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] { return cuMemHostAlloc(pointer, bytes, flags); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return api(__func__, [&] { return cuMemFreeHost(pointer); });
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] { return cuMemHostRegister(pointer, bytes, flags); });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return api(__func__, [&] { return cuMemHostUnregister(pointer); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
  return api(__func__,
             [&] { return cuMemHostGetDevicePointer(address_slot(on_device), pointer, flags); });
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return api(__func__, [&] {
    return cuIpcGetMemHandle(reinterpret_cast<CUipcMemHandle*>(handle), address(pointer));
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return api(__func__, [&] {
    return cuIpcOpenMemHandle(address_slot(pointer), std::bit_cast<CUipcMemHandle>(handle), flags);
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return api(__func__, [&] { return cuIpcCloseMemHandle(address(pointer)); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api(__func__,
             [&] { return attributes ? query(*attributes, pointer) : CUDA_ERROR_INVALID_VALUE; });
}

cudaError_t cudaMemset(void* pointer, int value, size_t bytes) {
  return api(__func__, [&] { return cuMemsetD8(address(pointer), value, bytes); });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t stream) {
  return api(__func__, [&] { return cuMemsetD8Async(address(pointer), value, bytes, stream); });
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t bytes, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return api(__func__, [&] {
    return cuMemPrefetchAsync(address(pointer), bytes, std::bit_cast<CUmemLocation>(location),
                              flags, stream);
  });
}

cudaError_t cudaMemcpyPeer(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                           size_t bytes) {
  return api(__func__, [&] { return cuMemcpyDtoD(address(to), address(from), bytes); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t bytes, cudaStream_t stream) {
  return api(__func__,
             [&] { return cuMemcpyDtoDAsync(address(to), address(from), bytes, stream); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const CUDA_MEMCPY2D copy = describe(to, 0, from, 0, bytes, 1, kind);
  return api(__func__, [&] { return cuMemcpy2D(&copy); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const CUDA_MEMCPY2D copy = describe(to, 0, from, 0, bytes, 1, kind);
  return api(__func__, [&] { return cuMemcpy2DAsync(&copy, stream); });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  const CUDA_MEMCPY2D copy = describe(to, to_pitch, from, from_pitch, width, height, kind);
  return api(__func__, [&] { return cuMemcpy2D(&copy); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  const CUDA_MEMCPY2D copy = describe(to, to_pitch, from, from_pitch, width, height, kind);
  return api(__func__, [&] { return cuMemcpy2DAsync(&copy, stream); });
}

SIM_EXPORT_PER_THREAD(cudaMemcpy, _ptds)
SIM_EXPORT_PER_THREAD(cudaMemcpy2D, _ptds)
SIM_EXPORT_PER_THREAD(cudaMemset, _ptds)
SIM_EXPORT_PER_THREAD(cudaFreeAsync, _ptsz)
SIM_EXPORT_PER_THREAD(cudaMallocAsync, _ptsz)
SIM_EXPORT_PER_THREAD(cudaMemPrefetchAsync, _ptsz)
SIM_EXPORT_PER_THREAD(cudaMemcpyAsync, _ptsz)
SIM_EXPORT_PER_THREAD(cudaMemcpy2DAsync, _ptsz)
SIM_EXPORT_PER_THREAD(cudaMemsetAsync, _ptsz)
