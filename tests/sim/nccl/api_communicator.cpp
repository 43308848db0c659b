// Making, asking and ending communicators.
#include <array>
#include <cstring>
#include <thread>

#include "driver/hooks.h"
#include "nccl/communicator.h"

namespace sim::nccl {
namespace {

std::atomic<const char*> last_error = "";

// Each segment's file stays open in the process that made its id, until all ranks have mapped it.
struct OpenIds {
  std::mutex mutex;
  std::map<ino_t, Descriptor> files;
};

void close_id(ino_t inode) {
  auto& ids = immortal<OpenIds>();
  const std::lock_guard lock(ids.mutex);
  ids.files.erase(inode);
}

int version() {
  const auto code = static_cast<int>(number_setting("SIM_NCCL_VERSION", NCCL_VERSION_CODE));
  require(code != 0, ncclSystemError, "SIM_NCCL_VERSION is 0");
  return code;
}

ncclResult_t initialize(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank,
                        bool blocking) {
  version();
  put(handle, ncclComm_t{});
  require(rank >= 0 && rank < ranks && ranks <= kMaxRanks, ncclInvalidArgument,
          "invalid rank or size");
  FileTicket ticket{};
  std::memcpy(&ticket, &id, sizeof ticket);
  // As in NCCL, the variable overrides the configuration.
  const auto communicator = std::make_shared<Communicator>(
      ticket, rank, ranks, number_setting("NCCL_COMM_BLOCKING", blocking) != 0);
  // The handle is there before the wait, so that another thread can abort it.
  *handle = communicators().add(communicator);
  tally(&SimState::nccl_communicators, 1);
  const ncclResult_t result = outcome_of([&] {
    return perform({communicator}, [communicator] {
      const std::shared_ptr<void> at_end(nullptr, [&](void*) { close_id(communicator->key); });
      communicator->join();
    });
  });
  if (result == ncclSuccess || result == ncclInProgress) return result;
  if (!communicator->aborted) ncclCommAbort(*handle);
  *handle = nullptr;
  return result;
}

ncclResult_t end(ncclComm_t handle, bool abort) {
  if (!handle) return ncclSuccess;
  const CommunicatorPtr communicator = communicator_of(handle);
  require(abort || communicator->state != ncclInProgress, ncclInvalidArgument,
          "an operation is in progress");
  communicator->aborted = abort;
  while (communicator->state == ncclInProgress)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const ncclResult_t result = outcome_of([&] {
    const UsingContext scope(*communicator);
    // The real one frees its memory, which waits for every kernel of the context.
    await_running_kernels();
    return ncclSuccess;
  });
  if (result != ncclSuccess) {
    warn("an NCCL communicator was ended after its context");
    tally(&SimState::invalid_handles, 1);
  }
  communicators().take(handle);
  tally(&SimState::nccl_communicators, -1);
  return result;
}

}  // namespace

void refuse(ncclResult_t result, const char* why) {
  last_error = why;
  if (!text_setting("NCCL_DEBUG").empty()) warn("NCCL: %s", why);
  throw Refusal{result};
}

}  // namespace sim::nccl

using namespace sim::nccl;

ncclResult_t ncclGetVersion(int* code) {
  return api(__func__, [&] { return put(code, version()); });
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array<const char*, ncclNumResults> kTexts{
      "no error",       "unhandled cuda error", "unhandled system error",
      "internal error", "invalid argument",     "invalid usage",
      "remote error",   "operation in progress"};
  return static_cast<std::size_t>(result) < kTexts.size() ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return api(__func__, [&] {
    version();
    put(id, ncclUniqueId{});
    sim::Descriptor file = Segment::create();
    require(file.valid(), ncclSystemError, "can't make a memory file");
    const sim::FileTicket ticket = file.ticket();
    std::memcpy(id, &ticket, sizeof ticket);
    auto& ids = sim::immortal<OpenIds>();
    const std::lock_guard lock(ids.mutex);
    ids.files[ticket.inode] = std::move(file);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank) {
  return api(__func__, [&] { return initialize(handle, ranks, id, rank, true); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return api(__func__,
             [&] { return initialize(handle, ranks, id, rank, !config || config->blocking != 0); });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return api(__func__, [&] { return end(handle, false); });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return api(__func__, [&] { return end(handle, true); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* error) {
  const ncclResult_t injected = api(__func__, [] { return ncclSuccess; });
  return outcome_of([&] {
    const CommunicatorPtr communicator = communicator_of(handle);
    return put(error, injected != ncclSuccess ? injected : communicator->state.load());
  });
}

ncclResult_t ncclCommCount(ncclComm_t handle, int* ranks) {
  return api(__func__, [&] { return put(ranks, communicator_of(handle)->ranks); });
}

ncclResult_t ncclCommUserRank(ncclComm_t handle, int* rank) {
  return api(__func__, [&] { return put(rank, communicator_of(handle)->rank); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t handle, int* device) {
  return api(__func__, [&] { return put(device, communicator_of(handle)->device); });
}
