// NCCL, loaded at first need, so that a copy which the application brings is the one in use.
#pragma once

#include <nccl.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <span>

#include "gpu/handles.h"
#include "kernels/reduction.h"

namespace pmpiaccel::gpu {

// Throws Error if NCCL is missing or too old. Can take a second. Returns its NCCL_VERSION_CODE.
int load_nccl();

ncclUniqueId new_nccl_id();

// The alignment that NCCL needs of the buffers; 0 if it lacks the reduction.
std::size_t nccl_alignment(kernels::Reduction reduction);

struct NcclMessage {
  int peer;
  std::uintptr_t address;
  std::size_t bytes;
};

struct NcclPart {
  int root;
  std::uintptr_t from;
  std::uintptr_t to;
  std::size_t bytes;
};

class NcclCommunicator {
 public:
  // Blocks until all ranks have called it.
  NcclCommunicator(const ContextRef& context, const ncclUniqueId& id, int ranks, int rank);
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() { abort(); }

  // The work is in the stream once `settled` returns true.
  void allreduce(std::uintptr_t to, std::uintptr_t from, std::size_t bytes,
                 kernels::Reduction reduction, CUstream stream);
  void exchange(std::span<const NcclMessage> sends, std::span<const NcclMessage> receives,
                CUstream stream);
  // Reduces each part to its root or, without a reduction, broadcasts it from there.
  void rooted_parts(std::span<const NcclPart> parts, std::optional<kernels::Reduction> reduction,
                    CUstream stream);
  // The same in one call, for equal parts of all ranks, one after another.
  void even_parts(const NcclPart& first, const NcclPart& own,
                  std::optional<kernels::Reduction> reduction, CUstream stream);

  // False while another thread is inside NCCL, or while NCCL, which the environment can make
  // nonblocking, is still at an earlier call. Throws Error if the communicator has failed.
  bool settled();

  // Ends running work and frees the communicator. Unlike ncclCommDestroy, waits for no peer.
  void abort() noexcept;

  // These go round a launch that may never return, and before which no work is running. An abort
  // between them is put off until the second.
  void expect_to_block();
  void end_blocking() noexcept;

 private:
  void throw_if_aborted() const;
  ncclComm_t handle() const;
  template <class Calls>
  void in_group(Calls calls);

  ContextRef context_;
  std::mutex mutex_;  // NCCL allows one thread at a time
  ncclComm_t handle_ = nullptr;
  std::mutex abort_mutex_;
  bool may_block_ = false;
  std::atomic<bool> aborted_ = false;
};

}  // namespace pmpiaccel::gpu
