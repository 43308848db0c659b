// The frame of NCCL's entry points.
#pragma once

#include <cuda_runtime.h>

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#include "shim/shim.h"

namespace sim::nccl {

struct Refusal {
  ncclResult_t result;
};

// Keeps `why` for ncclGetLastError, and prints it if NCCL_DEBUG is set.
[[noreturn]] void refuse(ncclResult_t result, const char* why);

inline void require(bool condition, ncclResult_t otherwise, const char* why) {
  if (!condition) refuse(otherwise, why);
}

template <class Body>
ncclResult_t outcome_of(Body body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

template <class Body>
ncclResult_t api(const char* symbol, Body body) {
  return counted(symbol, ncclSystemError, [&] { return outcome_of(body); });
}

template <class T>
ncclResult_t put(T* pointer, T value) {
  require(pointer != nullptr, ncclInvalidArgument, "an output argument is null");
  *pointer = value;
  return ncclSuccess;
}

}  // namespace sim::nccl
