// One rank's communicator, and the GPU whose launches it shares with others.
#pragma once

#include <functional>
#include <memory>

#include "driver/api.h"
#include "nccl/api.h"
#include "nccl/segment.h"

namespace sim::nccl {

class Communicator;
using CommunicatorPtr = std::shared_ptr<Communicator>;

// What ends every wait once the communicator is aborted.
constexpr ncclResult_t kAborted = ncclInternalError;

// Makes the communicator's context current for a while.
class UsingContext {
 public:
  explicit UsingContext(const Communicator& communicator);
  ~UsingContext() { cuCtxPopCurrent(nullptr); }
  UsingContext(const UsingContext&) = delete;
  UsingContext& operator=(const UsingContext&) = delete;
};

class Communicator {
 public:
  static constexpr const char* kName = "NCCL communicator";

  // Takes the calling thread's device.
  Communicator(const FileTicket& id, int own_rank, int size, bool is_blocking);

  // Waits for all ranks, and checks that they fit together.
  void join();

  Member& self() const { return segment.member(rank); }
  bool context_alive() const;

  // Sleeps until `done`, which must become true before a peer rings this rank's doorbell.
  void await(const std::function<bool()>& done) const;

  const std::uint64_t key;  // the same on all ranks
  const int rank;
  const int ranks;
  const bool blocking;
  const Segment segment;
  CUcontext context = nullptr;
  unsigned long long context_id = 0;
  CUdevice device = 0;
  std::atomic<ncclResult_t> state = ncclSuccess;
  std::atomic<bool> aborted = false;
};

inline auto& communicators() { return immortal<Handles<ncclComm_t, Communicator>>(); }

// Refuses a stale handle.
CommunicatorPtr communicator_of(ncclComm_t handle);

// Runs `job` at once if all of `involved` are blocking. Otherwise it runs a little later on a
// thread of its own, and their state is ncclInProgress until it ends.
ncclResult_t perform(const std::vector<CommunicatorPtr>& involved, std::function<void()> job);

}  // namespace sim::nccl
