#include "test_kernels.h"

#include <algorithm>
#include <stdexcept>
#include <string>

extern "C" const unsigned char gputest_image[];

namespace gputest {

void check(CUresult result, const char* what) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(what) +
                           " failed: " + (name ? name : std::to_string(result)));
}

TestKernels::TestKernels(Loading loading) {
  CUdevice device = 0;
  check(cuCtxGetDevice(&device), "cuCtxGetDevice");
  check(cuCtxGetCurrent(&context_));
  check(cuCtxGetId(context_, &context_id_));
  check(cuDeviceGetAttribute(&blocks_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  check(cuDeviceGetAttribute(&threads_, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, device));
  threads_ = std::min(threads_, 256);
  check(cuModuleLoadData(&module_, gputest_image), "cuModuleLoadData");
  constexpr std::array<const char*, kKernels> kNames{"test_fill", "test_copy", "test_compare",
                                                     "test_hold"};
  for (int kernel = 0; kernel < kKernels; ++kernel) {
    check(cuModuleGetFunction(&functions_[kernel], module_, kNames[kernel]), kNames[kernel]);
    if (loading == Loading::ahead) check(cuFuncLoad(functions_[kernel]), "cuFuncLoad");
  }
}

// A reset may have taken the module already.
TestKernels::~TestKernels() {
  unsigned long long id = 0;
  if (cuCtxGetId(context_, &id) != CUDA_SUCCESS || id != context_id_) return;
  cuCtxPushCurrent(context_);
  cuModuleUnload(module_);
  cuCtxPopCurrent(&context_);
}

void TestKernels::launch(Kernel kernel, void* args, CUstream stream) const {
  // A holding kernel leaves the rest of the GPU free.
  const bool small = kernel == kHold;
  check(cuLaunchKernel(functions_[kernel], small ? 1 : blocks_, 1, 1, small ? 1 : threads_, 1, 1, 0,
                       stream, &args, nullptr),
        "cuLaunchKernel");
}

}  // namespace gputest
