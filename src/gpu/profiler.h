// NVTX ranges, in the domain "pmpiaccel".
#pragma once

#include <cstdint>
#include <string>

namespace pmpiaccel::gpu {

// Whether a tool such as Nsight Systems takes them.
bool profiler_is_attached();

// It may end on another thread, and overlap others.
class ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();

 private:
  std::uint64_t id_;
};

}  // namespace pmpiaccel::gpu
