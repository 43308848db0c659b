// Launches the tests' own kernels, on the simulator or on a real GPU. Link $(TEST_KERNELS_LIBS).
#pragma once

#include <cuda.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstring>

#include "test_args.h"

namespace gputest {

// Throws std::runtime_error, naming `what`, unless the result is success.
void check(CUresult result, const char* what = "a driver call");

// One module, in the context that is current when it is made. That context must be current for
// each launch. Every launch is asynchronous; a null stream is the legacy one.
class TestKernels {
 public:
  // With `lazy`, each kernel is loaded only by its first launch, which can wait for running
  // kernels.
  enum class Loading { ahead, lazy };

  explicit TestKernels(Loading loading = Loading::ahead);
  ~TestKernels();
  TestKernels(const TestKernels&) = delete;
  TestKernels& operator=(const TestKernels&) = delete;

  // Waits for `delay` on the GPU, then stores `count` copies of `value`.
  template <class T>
  void fill(void* to, std::size_t count, T value, CUstream stream = nullptr,
            std::chrono::milliseconds delay = {}) const {
    static_assert(sizeof(T) <= sizeof(FillArgs::pattern) && std::has_single_bit(sizeof(T)));
    FillArgs args{
        address(to), count * sizeof(T), {}, sizeof(T), static_cast<unsigned>(delay.count())};
    std::memcpy(args.pattern, &value, sizeof value);
    launch(kFill, &args, stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, CUstream stream = nullptr) const {
    CopyArgs args{address(to), address(from), bytes};
    launch(kCopy, &args, stream);
  }

  // Adds the number of bytes that differ to `*differences`, which is device or managed memory.
  void compare(const void* left, const void* right, std::size_t bytes, std::uint64_t* differences,
               CUstream stream = nullptr) const {
    CompareArgs args{address(left), address(right), bytes, address(differences)};
    launch(kCompare, &args, stream);
  }

  // Keeps running until `*flag`, which is pinned memory, is not 0.
  void hold(const unsigned* flag, CUstream stream = nullptr) const {
    HoldArgs args{address(flag)};
    launch(kHold, &args, stream);
  }

 private:
  enum Kernel { kFill, kCopy, kCompare, kHold, kKernels };

  static Address address(const void* pointer) { return reinterpret_cast<Address>(pointer); }
  void launch(Kernel kernel, void* args, CUstream stream) const;

  CUcontext context_ = nullptr;
  unsigned long long context_id_ = 0;
  CUmodule module_ = nullptr;
  std::array<CUfunction, kKernels> functions_{};
  int blocks_ = 0;
  int threads_ = 0;
};

}  // namespace gputest
