#include "tools/command/installed.h"

#include <fmt/format.h>

#include "gpu/device.h"
#include "gpu/nccl.h"
#include "plan/reasons.h"
#include "tools/bench/loaded_library.h"
#include "topology/bus_id.h"

namespace pmpiaccel::command {
namespace {

constexpr int kOldestDriver = 12000;

// What the library leaves to the application, or has no use for. Drivers of any age have these.
struct EarlyDriver {
  bench::LoadedLibrary library{"libcuda.so.1"};
  BENCH_IMPORT(cuDeviceGetName);
  BENCH_IMPORT(cuDriverGetVersion);
  BENCH_IMPORT(cuGetErrorName);
  BENCH_IMPORT(cuInit);
};

const char* cure_for(CUresult failure) {
  switch (failure) {
    case CUDA_ERROR_STUB_LIBRARY:
      return "Take the CUDA Toolkit's stubs folder out of LD_LIBRARY_PATH.";
    case CUDA_ERROR_NO_DEVICE:
      return "Ask for GPUs (Slurm: --gpus-per-node; Docker: --gpus all), and look at "
             "CUDA_VISIBLE_DEVICES.";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "libcuda.so.1 is not the kernel module's. Use the host's, or reboot after a driver "
             "update.";
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return "On a machine with NVSwitch, the fabric manager must be running.";
    default:
      return "See whether nvidia-smi works on this node.";
  }
}

Finding start(const EarlyDriver& early, int& version) {
  const auto failure = [](std::string detail, const char* cure) {
    return Finding{"driver", State::failed, std::move(detail), cure};
  };
  if (early.cuDriverGetVersion(&version) == CUDA_SUCCESS && version < kOldestDriver) {
    return failure(fmt::format("it is for CUDA {}, and the library needs {}",
                               cuda_version_text(version), cuda_version_text(kOldestDriver)),
                   "Install NVIDIA's driver 525 or later, or its cuda-compat package.");
  }
  if (const CUresult result = early.cuInit(0); result != CUDA_SUCCESS) {
    const char* name = nullptr;
    early.cuGetErrorName(result, &name);
    return failure(
        fmt::format("cuInit failed with {}", name != nullptr ? name : std::to_string(result)),
        cure_for(result));
  }
  gpu::load_driver();
  if (!gpu::driver.loaded)
    return failure("it lacks functions of CUDA 12", cure_for(CUDA_ERROR_STUB_LIBRARY));
  return {"driver", State::ok, "CUDA " + cuda_version_text(version)};
}

FoundGpu describe(const EarlyDriver& early, const gpu::VisibleDevice& visible) {
  std::array<char, 256> model{};
  early.cuDeviceGetName(model.data(), model.size() - 1, visible.device);
  std::size_t bytes = 0;
  gpu::driver.device_memory(&bytes, visible.device);
  return {visible.name.uuid_hash, topology::read_bus_id(visible.name.bus_id), model.data(),
          10 * gpu::device_attribute(visible.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              gpu::device_attribute(visible.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          bytes};
}

}  // namespace

std::filesystem::path find_library() {
  constexpr const char* kName = "libpmpiaccel.so.0";
  const auto folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  const auto installed = (folder / PMPIACCEL_LIBDIR_FROM_BINDIR / kName).lexically_normal();
  // In a build folder, the two are side by side.
  for (const auto& path : {folder / kName, installed}) {
    if (exists(path)) return path;
  }
  throw Error(fmt::format("{} is missing", installed.string()));
}

FoundDriver find_driver() try {
  const EarlyDriver early;
  FoundDriver found;
  found.finding = start(early, found.version);
  if (found.finding.state != State::ok) return found;
  for (const gpu::VisibleDevice& visible : gpu::visible_devices())
    found.gpus.push_back(describe(early, visible));
  if (found.gpus.empty())
    found.finding = {"driver", State::failed, "it shows no GPU", cure_for(CUDA_ERROR_NO_DEVICE)};
  return found;
} catch (const std::runtime_error& error) {
  return {{"driver", State::failed, error.what(),
           "Run on a GPU node. A container needs the host's driver (Docker: --gpus all; Apptainer: "
           "--nv)."}};
}

Finding find_nccl() try {
  return {"NCCL", State::ok, nccl_version_text(gpu::load_nccl())};
} catch (const Error& error) {
  return {"NCCL", State::problem, error.what(), plan::kNoNccl->cure};
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string nccl_version_text(int code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace pmpiaccel::command
