#include "gpu/workspace.h"

#include <atomic>
#include <cstddef>

#include "gpu/device.h"

extern "C" const unsigned char pmpiaccel_kernels_fatbin[];

namespace pmpiaccel::gpu {
namespace {

// Smaller allocations share a block, and exporting one would expose its neighbours.
constexpr std::size_t kAllocationUnit = 2 << 20;
constexpr std::size_t kWorkspaceBytes =
    (sizeof(kernels::Workspace) + kAllocationUnit - 1) / kAllocationUnit * kAllocationUnit;
constexpr std::size_t kSignalsBytes = 64 << 10;  // whole pages on any machine

unsigned limited(CUdevice device, CUdevice_attribute attribute, unsigned most) {
  return std::min(most, static_cast<unsigned>(device_attribute(device, attribute)));
}

}  // namespace

Workspace::Workspace(const ContextRef& context, CUdevice device, CUstream stream)
    : context_(context),
      stream_(stream),
      max_blocks_(limited(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kernels::kMaxBlocks)),
      threads_(limited(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernels::kMaxThreads)),
      memory_(create<DeviceMemory>(context, driver.allocate, kWorkspaceBytes)),
      signals_(kSignalsBytes) {
  const Current current(context_);
  driver.register_host(signals_.data(), kSignalsBytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  signals_registration_ = HostRegistration(context_, signals_.data());
  driver.host_device_pointer(&signals_address_, signals_.data(), 0);

  constexpr std::size_t kFlags = offsetof(kernels::Workspace, filled);
  driver.fill(address() + kFlags, 0, sizeof(kernels::Workspace) - kFlags, stream_);
  driver.synchronize_stream(stream_);
}

CUipcMemHandle Workspace::export_handle() const {
  const Current current(context_);
  CUipcMemHandle handle{};
  driver.export_memory(&handle, address());
  return handle;
}

std::shared_ptr<const ImportedMemory> Workspace::import(const Endpoint& peer,
                                                        const CUipcMemHandle& handle) {
  std::erase_if(imports_, [](const auto& entry) { return entry.second.expired(); });
  auto imported = imports_[peer].lock();
  if (!imported) {
    imported = std::make_shared<ImportedMemory>(create<ImportedMemory>(
        context_, driver.import_memory, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    imports_[peer] = imported;
  }
  return imported;
}

void Workspace::load_kernels() {
  if (ring_ != nullptr) return;
  const Current current(context_);
  module_ = create<Module>(context_, driver.load_module, pmpiaccel_kernels_fatbin);
  CUfunction ring = nullptr;
  driver.module_function(&ring, module_.get(), "pmpiaccel_ring");
  if (driver.load_function.unchecked != nullptr) driver.load_function(ring);
  ring_ = ring;
}

void Workspace::launch_ring(kernels::RingArgs args) const {
  args.own = address();
  args.signals = signals_address_;
  void* parameters[] = {&args};
  const Current current(context_);
  driver.launch(ring_, args.shape.blocks, 1, 1, threads_, 1, 1, 0, stream_, parameters, nullptr);
}

bool Workspace::finished(kernels::Stamp epoch) const {
  // After an abort, a later kernel's stamp says nothing about the earlier ones.
  return std::atomic_ref(signals().finished.stamp).load() >= epoch &&
         std::atomic_ref(signals().abort.stamp).load() == 0;
}

void Workspace::abort() { std::atomic_ref(signals().abort.stamp).store(1); }

kernels::Signals& Workspace::signals() const {
  return *reinterpret_cast<kernels::Signals*>(signals_.data());
}

}  // namespace pmpiaccel::gpu
