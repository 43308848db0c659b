// The stand-in for the runtime, as a program built for per-thread default streams sees it.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <cuda_runtime.h>

#include <array>

#include "simulator/simulated.h"

using namespace gputest;

TestSuite(runtime, .timeout = 20);

Test(runtime, it_keeps_its_device_through_a_reset) {
  MUST(cudaSetDevice(1));
  const unsigned long long id = context_id(current_context());
  MUST(cudaDeviceReset());
  cr_assert_eq(state().contexts[1], 0U);
  void* memory = nullptr;
  MUST(cudaMalloc(&memory, 8));
  cudaPointerAttributes attributes{};
  MUST(cudaPointerGetAttributes(&attributes, memory));
  cr_assert(attributes.type == cudaMemoryTypeDevice && attributes.device == 1);
  cr_assert_neq(context_id(current_context()), id);
  cr_assert_eq(state().contexts[0], 0U);
}

Test(runtime, its_calls_are_not_counted_or_failed_as_the_drivers) {
  SIM_FUNCTION(sim_fail)("cuMemAlloc", 1, kSimAlways, 0);
  void* memory = nullptr;
  MUST(cudaMalloc(&memory, 8));
  cr_assert_eq(SIM_FUNCTION(sim_calls)("cuda*"), 1U);
  cr_assert_eq(SIM_FUNCTION(sim_calls)("cu*"), 0U);
}

Test(runtime, the_last_error_stays_until_it_is_taken) {
  cr_assert_eq(cudaSetDevice(99), cudaErrorInvalidDevice);
  MUST(cudaFree(nullptr));
  cr_assert_str_eq(cudaGetErrorName(cudaPeekAtLastError()), "cudaErrorInvalidDevice");
  cr_assert_eq(cudaGetLastError(), cudaErrorInvalidDevice);
  cr_assert_eq(cudaGetLastError(), cudaSuccess);
}

Test(runtime, stream_0_is_the_threads_own_in_the_per_thread_calls) {
  MUST(cudaSetDevice(0));
  const TestKernels kernels;
  const Gate gate(kernels, new_stream(CU_STREAM_DEFAULT));
  cr_assert_eq(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
  void* memory = nullptr;
  std::array<char, 3> bytes{};
  MUST(cudaMallocAsync(&memory, bytes.size(), nullptr));
  MUST(cudaMemset(memory, 7, bytes.size()));
  MUST(cudaMemcpy(bytes.data(), memory, bytes.size(), cudaMemcpyDeviceToHost));
  MUST(cudaFreeAsync(memory, nullptr));
  MUST(cudaStreamSynchronize(nullptr));
  cr_assert_eq(bytes.back(), 7);
  cr_assert_eq(state().device_bytes, 0U);
}

Test(runtime, a_copy_that_calls_pageable_memory_device_memory_is_refused) {
  int from = 1;
  int to = 0;
  cr_assert_eq(cudaMemcpy(&to, &from, sizeof to, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  MUST(cudaMemcpy(&to, &from, sizeof to, cudaMemcpyDefault));
  cr_assert_eq(to, 1);
}
