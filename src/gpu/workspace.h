// A context's fixed device memory, the kernels that use it, and its view of peers' workspaces.
#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "base/mapping.h"
#include "gpu/kernels.h"
#include "kernels/arguments.h"

namespace pmpiaccel::gpu {

// A process, and one of its contexts.
struct Endpoint {
  int world_rank = 0;  // left at 0 in a group on one node
  int node_rank = 0;
  unsigned long long context_id = 0;
  bool stands_by = false;  // in a link that only the leaders of GPUs use

  auto operator<=>(const Endpoint&) const = default;
};

CUipcMemHandle export_memory(const ContextRef& context, CUdeviceptr allocation);
ImportedMemory import_memory(const ContextRef& context, const CUipcMemHandle& handle);

class Workspace {
 public:
  // The memory of a schedule's spare role, which lies after the scratch.
  static constexpr std::size_t kSpareBytes = 4 << 20;

  // Kernels run in `stream`.
  Workspace(const ContextRef& context, const Kernels& kernels, CUstream stream,
            std::size_t scratch_bytes);

  CUdeviceptr address() const { return memory_.get(); }
  CUdeviceptr scratch() const { return address() + kernels::kScratchOffset; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  // Maps a peer's workspace, once however many hold it.
  std::shared_ptr<const ImportedMemory> import(const Endpoint& peer, const CUipcMemHandle& handle);

  // A zeroed mailbox. Throws Error if all are taken. Any thread may give one back.
  unsigned take_mailbox();
  void give_back_mailbox(unsigned index) { free_mailboxes_ |= 1U << index; }
  // In the kernels' stream.
  void zero(std::size_t offset, std::size_t bytes) const;

  const Kernels& kernels() const { return kernels_; }
  // Completes `arguments.launch`, which has the number of blocks.
  template <class Arguments>
  void launch(Kernel kernel, Arguments& arguments, unsigned threads) {
    static_assert(offsetof(Arguments, launch) == 0);
    start(kernel, arguments.launch, threads);
  }
  kernels::Stamp last_serial() const { return last_serial_; }
  // Whether that launch has its whole result in place.
  bool finished(kernels::Stamp serial) const;
  // Ends every wait of every kernel, now and from now on.
  void abort();

 private:
  void start(Kernel kernel, kernels::Launch& arguments, unsigned threads);
  kernels::Signals& signals() const;

  ContextRef context_;
  CUstream stream_;
  std::size_t scratch_bytes_;
  const Kernels& kernels_;
  DeviceMemory memory_;
  Mapping signals_;
  HostRegistration signals_registration_;
  CUdeviceptr signals_address_ = 0;
  kernels::Stamp last_serial_ = 0;
  std::atomic<unsigned> free_mailboxes_ = (1U << kernels::kMailboxes) - 1;
  std::map<Endpoint, std::weak_ptr<const ImportedMemory>> imports_;
};

}  // namespace pmpiaccel::gpu
