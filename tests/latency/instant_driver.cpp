#include "instant_driver.h"

#include <cuda.h>

#include <cstdio>
#include <map>
#include <string_view>

#include "kernels/arguments.h"

namespace instant {
namespace {

State the_state;
CUcontext context() { return reinterpret_cast<CUcontext>(&the_state); }

// The result of a call that has nothing more to say. Outputs other than those below are handles,
// which need only be not null.
CUresult succeed() { return CUDA_SUCCESS; }

template <class T, std::uint64_t Value>
CUresult give(T* result) {
  *result = Value;
  return CUDA_SUCCESS;
}

CUresult current_context(CUcontext* result) {
  *result = context();
  return CUDA_SUCCESS;
}

CUresult primary_state(CUdevice /*device*/, unsigned* /*flags*/, int* active) {
  return give<int, 1>(active);
}

CUresult context_id(CUcontext /*context*/, unsigned long long* id) {
  return give<unsigned long long, 1>(id);
}

CUresult uuid(CUuuid* result) {
  result->bytes[0] = static_cast<char>(the_state.gpu);
  return CUDA_SUCCESS;
}

CUresult bus_id(char* text, int size) {
  std::snprintf(text, size, "0000:%02X:00.0", the_state.gpu);
  return CUDA_SUCCESS;
}

CUresult attribute(int* value, CUdevice_attribute which) {
  *value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 1024;
  return CUDA_SUCCESS;
}

CUresult pointer_attributes(unsigned count, const CUpointer_attribute* which, void** values,
                            CUdeviceptr address) {
  const std::uint64_t allocation = (address - kDeviceMemory) / kAllocationBytes;
  for (unsigned i = 0; i < count && allocation < kAllocations; ++i) {
    const auto set = [&](CUpointer_attribute name, auto value) {
      if (which[i] == name) *static_cast<decltype(value)*>(values[i]) = value;
    };
    set(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE);
    set(CU_POINTER_ATTRIBUTE_CONTEXT, context());
    set(CU_POINTER_ATTRIBUTE_BUFFER_ID, allocation + 1);
    set(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, kDeviceMemory + allocation * kAllocationBytes);
    set(CU_POINTER_ATTRIBUTE_RANGE_SIZE, kAllocationBytes);
  }
  return CUDA_SUCCESS;
}

CUresult host_device_pointer(CUdeviceptr* result, void* host) {
  *result = reinterpret_cast<CUdeviceptr>(host);
  return CUDA_SUCCESS;
}

CUresult launch(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                CUstream, void** parameters) {
  the_state.last_launch = std::chrono::steady_clock::now();
  const auto& arguments = *static_cast<pmpiaccel::kernels::Launch*>(parameters[0]);
  reinterpret_cast<pmpiaccel::kernels::Signals*>(arguments.signals)->finished.stamp =
      arguments.serial;
  return CUDA_SUCCESS;
}

template <class Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

State& state() { return the_state; }

}  // namespace instant

// On the supported ABIs, a function may ignore trailing arguments.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* /*status*/) {
  using namespace instant;
  static const std::map<std::string_view, void*> kFunctions = {
      {"cuCtxGetCurrent", erased(current_context)},
      {"cuDevicePrimaryCtxRetain", erased(current_context)},
      {"cuDevicePrimaryCtxGetState", erased(primary_state)},
      {"cuCtxGetId", erased(context_id)},
      {"cuDeviceGetUuid", erased(uuid)},
      {"cuDeviceGetPCIBusId", erased(bus_id)},
      {"cuDeviceGetAttribute", erased(attribute)},
      {"cuDeviceTotalMem", erased(give<std::size_t, std::uint64_t{80} << 30>)},
      {"cuPointerGetAttributes", erased(pointer_attributes)},
      {"cuMemAlloc",
       erased(give<CUdeviceptr, kDeviceMemory + (kAllocations - 1) * kAllocationBytes>)},
      {"cuIpcOpenMemHandle", erased(give<CUdeviceptr, kDeviceMemory>)},
      {"cuModuleLoadData", erased(give<std::uintptr_t, 1>)},
      {"cuMemHostGetDevicePointer", erased(host_device_pointer)},
      {"cuLaunchKernel", erased(launch)}};
  const auto found = kFunctions.find(name);
  *function = found != kFunctions.end() ? found->second : erased(succeed);
  return CUDA_SUCCESS;
}
