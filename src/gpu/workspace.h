// A context's fixed device memory, the kernels that use it, and its view of peers' workspaces.
#pragma once

#include <map>
#include <memory>

#include "base/mapping.h"
#include "gpu/handles.h"
#include "kernels/ring_args.h"

namespace pmpiaccel::gpu {

// A process of this node, by its rank there, and one of its contexts.
struct Endpoint {
  int node_rank = 0;
  unsigned long long context_id = 0;

  auto operator<=>(const Endpoint&) const = default;
};

class Workspace {
 public:
  // Kernels run in `stream`.
  Workspace(const ContextRef& context, CUdevice device, CUstream stream);

  CUdeviceptr address() const { return memory_.get(); }
  CUipcMemHandle export_handle() const;
  // Maps a peer's workspace, once however many hold it.
  std::shared_ptr<const ImportedMemory> import(const Endpoint& peer, const CUipcMemHandle& handle);

  // Ahead of the first launch, which would otherwise wait for running kernels.
  void load_kernels();
  // All blocks must be able to run at once.
  unsigned max_blocks() const { return max_blocks_; }
  // Fills in the arguments that name this workspace.
  void launch_ring(kernels::RingArgs args) const;

  // Whether the kernel launched with this epoch has its whole result in place.
  bool finished(kernels::Stamp epoch) const;
  // Ends every wait of every kernel, now and from now on.
  void abort();

 private:
  kernels::Signals& signals() const;

  ContextRef context_;
  CUstream stream_;
  unsigned max_blocks_;
  unsigned threads_;
  DeviceMemory memory_;
  Mapping signals_;
  HostRegistration signals_registration_;
  CUdeviceptr signals_address_ = 0;
  Module module_;
  CUfunction ring_ = nullptr;
  std::map<Endpoint, std::weak_ptr<const ImportedMemory>> imports_;
};

}  // namespace pmpiaccel::gpu
