// What is installed beside the command, and on this machine.
#pragma once

#include <filesystem>
#include <vector>

#include "plan/machine.h"
#include "tools/command/findings.h"

namespace pmpiaccel::command {

// The library of this command's own build. Throws Error if it is missing.
std::filesystem::path find_library();

struct FoundGpu {
  std::uint64_t uuid;
  plan::BusId bus;
  std::string model;
  int architecture;  // 90 for 9.0
  std::size_t memory_bytes;
};

struct FoundDriver {
  Finding finding;
  int version = 0;             // of CUDA
  std::vector<FoundGpu> gpus;  // those that are visible, by ordinal
};

// Initialises CUDA.
FoundDriver find_driver();
// If it is usable, the detail is its version.
Finding find_nccl();

std::string cuda_version_text(int version);
std::string nccl_version_text(int code);

}  // namespace pmpiaccel::command
