// Several ranks' workspaces and buffers on one GPU, and allreduces among them in one launch.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/launches.h"

namespace single_launch {

namespace kernels = pmpiaccel::kernels;

// The first GPU, current for the rest of the process, with the kernels loaded.
struct Gpu {
  Gpu();

  std::string name;
  unsigned multiprocessors;
  unsigned threads;
  CUmodule module = nullptr;
  CUstream stream = nullptr;
};

class DeviceMemory {
 public:
  // Zeroed.
  explicit DeviceMemory(std::size_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { cuMemFree(address_); }

  CUdeviceptr address() const { return address_; }

 private:
  CUdeviceptr address_ = 0;
};

// Seconds from the call to the end of the stream's work.
double time_copy(const Gpu& gpu, CUdeviceptr to, CUdeviceptr from, std::size_t bytes);

struct Times {
  double allreduce;
  double empty;  // the same launch, with every thread returning at once
};

class Ranks {
 public:
  Ranks(const Gpu& gpu, unsigned ranks, std::size_t bytes);

  // Sums new floats by oneshot, twoshot or ring. Throws if a result is wrong.
  Times allreduce(const std::string& kernel);

 private:
  template <class MakeArgs>
  Times launch(const std::string& kernel, MakeArgs make_args);
  kernels::Operands operands(unsigned rank) const;
  void fill();
  void verify(const std::string& kernel) const;

  const Gpu& gpu_;
  unsigned ranks_;
  std::size_t count_;
  std::size_t pitch_;
  DeviceMemory workspaces_;
  DeviceMemory inputs_;
  DeviceMemory outputs_;
  std::unique_ptr<kernels::Signals[], decltype(&cuMemFreeHost)> signals_{nullptr, cuMemFreeHost};
  std::vector<kernels::Peer> peers_;
  std::vector<float> expected_;
  kernels::Stamp serial_ = 0;
  std::uint64_t next_round_ = 0;
};

}  // namespace single_launch
