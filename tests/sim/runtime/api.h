// The frame of the runtime's entry points. Its errors have the same numbers as the driver's.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "shim/shim.h"

namespace sim {

// Keeps an error for cudaGetLastError.
cudaError_t remember(CUresult result);

// Gives the calling thread a live context: the one it has, or its device's primary one.
CUresult bind_context();

// Calls each step until one fails.
template <class... Steps>
CUresult in_turn(Steps... steps) {
  CUresult result = CUDA_SUCCESS;
  static_cast<void>((... && ((result = steps()) == CUDA_SUCCESS)));
  return result;
}

// For the calls that make no context.
template <class... Steps>
cudaError_t device_api(const char* symbol, Steps... steps) {
  return remember(counted(symbol, CUDA_ERROR_OUT_OF_MEMORY,
                          [&] { return in_turn([] { return cuInit(0); }, steps...); }));
}

template <class... Steps>
cudaError_t api(const char* symbol, Steps... steps) {
  return device_api(symbol, bind_context, steps...);
}

template <class T, class Value>
CUresult put(T* pointer, Value value) {
  if (!pointer) return CUDA_ERROR_INVALID_VALUE;
  *pointer = value;
  return CUDA_SUCCESS;
}

}  // namespace sim
