#include "nccl/communicator.h"

#include <algorithm>
#include <thread>

#include "driver/hooks.h"

namespace sim::nccl {
namespace {

void require_cuda(CUresult result) {
  require(result == CUDA_SUCCESS, ncclUnhandledCudaError, "a CUDA call failed");
}

// NCCL uses the runtime, which gives a thread without a context that of device 0.
CUcontext bind_context() {
  CUcontext context = nullptr;
  require_cuda(cuInit(0));
  require_cuda(cuCtxGetCurrent(&context));
  if (context) return context;
  require_cuda(cuDevicePrimaryCtxRetain(&context, 0));
  require_cuda(cuCtxSetCurrent(context));
  return context;
}

std::size_t host_identity() {
  const std::string node = "node " + text_setting("SIM_NODE");
  return std::hash<std::string>{}(text_setting("NCCL_HOSTID", node.c_str()));
}

}  // namespace

UsingContext::UsingContext(const Communicator& communicator) {
  require(communicator.context_alive(), ncclUnhandledCudaError,
          "the communicator's context is gone");
  require_cuda(cuCtxPushCurrent(communicator.context));
}

Communicator::Communicator(const FileTicket& id, int own_rank, int size, bool is_blocking)
    : key(id.inode),
      rank(own_rank),
      ranks(size),
      blocking(is_blocking),
      segment(Descriptor::redeem(id), size),
      context(bind_context()) {
  require_cuda(cuCtxGetId(context, &context_id));
  require_cuda(cuCtxGetDevice(&device));
}

void Communicator::join() {
  const UsingContext scope(*this);
  // The real set-up allocates memory and loads kernels.
  await_running_kernels();
  require(!self().claimed.exchange(true), ncclInvalidUsage, "two callers gave the same rank");
  CUuuid uuid{};
  require_cuda(cuDeviceGetUuid(&uuid, device));
  std::ranges::copy(uuid.bytes, self().gpu.begin());
  self().host = host_identity();
  self().ranks = ranks;
  self().present = true;
  for (int peer = 0; peer < ranks; ++peer) segment.member(peer).ring();
  for (int peer = 0; peer < ranks; ++peer)
    await([&] { return segment.member(peer).present.load(); });

  for (int peer = 0; peer < ranks; ++peer) {
    const Member& one = segment.member(peer);
    require(one.ranks == ranks, ncclInvalidUsage, "the ranks disagree on their number");
    for (int earlier = 0; earlier < peer; ++earlier) {
      const Member& other = segment.member(earlier);
      require(one.host != other.host || one.gpu != other.gpu, ncclInvalidUsage,
              "two ranks share a GPU");
    }
  }
}

bool Communicator::context_alive() const {
  unsigned long long id = 0;
  return cuCtxGetId(context, &id) == CUDA_SUCCESS && id == context_id;
}

void Communicator::await(const std::function<bool()>& done) const {
  for (std::uint32_t seen = self().doorbell; !done(); seen = self().doorbell) {
    if (aborted) throw Refusal{kAborted};
    self().doze(seen);
  }
}

CommunicatorPtr communicator_of(ncclComm_t handle) {
  try {
    return communicators().at(handle);
  } catch (const sim::Refusal&) {
    refuse(ncclInvalidArgument, "the communicator is not valid");
  }
}

ncclResult_t perform(const std::vector<CommunicatorPtr>& involved, std::function<void()> job) {
  if (std::ranges::all_of(involved, &Communicator::blocking)) {
    job();
    return ncclSuccess;
  }
  for (const CommunicatorPtr& communicator : involved) communicator->state = ncclInProgress;
  std::thread([involved, job = std::move(job)] {
    const Inside inside;
    // Long enough to catch a caller that goes on without asking.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const ncclResult_t result = outcome_of([&] {
      job();
      return ncclSuccess;
    });
    for (const CommunicatorPtr& communicator : involved) communicator->state = result;
  }).detach();
  return ncclInProgress;
}

}  // namespace sim::nccl
