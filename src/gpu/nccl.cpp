#include "gpu/nccl.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <chrono>
#include <thread>

namespace pmpiaccel::gpu {
namespace {

// The first with ncclInProgress.
constexpr int kOldestVersion = NCCL_VERSION(2, 14, 0);

#define PMPIACCEL_NCCL_FUNCTIONS(X) \
  X(ncclGetVersion)                 \
  X(ncclGetErrorString)             \
  X(ncclGetUniqueId)                \
  X(ncclCommInitRank)               \
  X(ncclCommAbort)                  \
  X(ncclCommGetAsyncError)          \
  X(ncclAllReduce)                  \
  X(ncclReduce)                     \
  X(ncclReduceScatter)              \
  X(ncclBroadcast)                  \
  X(ncclAllGather)                  \
  X(ncclSend)                       \
  X(ncclRecv)                       \
  X(ncclGroupStart)                 \
  X(ncclGroupEnd)

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PMPIACCEL_MEMBER(name) decltype(&::name) name;
  PMPIACCEL_NCCL_FUNCTIONS(PMPIACCEL_MEMBER)
#undef PMPIACCEL_MEMBER
  int version;
};

Functions open_library() {
  // By soname, so a copy that is loaded already is found first.
  std::unique_ptr<void, int (*)(void*)> library(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_LOCAL),
                                                dlclose);
  if (!library) throw Error(dlerror());
  Functions functions{};
  bool complete = true;
#define PMPIACCEL_BIND(name)                                                                \
  functions.name = reinterpret_cast<decltype(functions.name)>(dlsym(library.get(), #name)); \
  complete &= functions.name != nullptr;
  PMPIACCEL_NCCL_FUNCTIONS(PMPIACCEL_BIND)
#undef PMPIACCEL_BIND
  int& version = functions.version;
  if (!complete || functions.ncclGetVersion(&version) != ncclSuccess || version < kOldestVersion) {
    throw Error("libnccl.so.2 is older than 2.14");
  }
  std::ignore = library.release();
  return functions;
}

// A failure is not remembered: the application may load an NCCL later.
const Functions& nccl() {
  static const Functions functions = open_library();
  return functions;
}

void check(const char* function, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  throw Error(fmt::format("{} failed: {}", function, nccl().ncclGetErrorString(result)));
}

void* at(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

struct Arithmetic {
  ncclDataType_t type;
  std::size_t element_bytes;
  ncclRedOp_t op;
};

std::optional<Arithmetic> arithmetic_for(kernels::Reduction reduction) {
  using enum kernels::Element;
  ncclRedOp_t op{};
  // clang-format off
  switch (reduction.op) {
    case kernels::Operator::sum: op = ncclSum; break;
    case kernels::Operator::prod: op = ncclProd; break;
    case kernels::Operator::min: op = ncclMin; break;
    case kernels::Operator::max: op = ncclMax; break;
    default: return std::nullopt;
  }
  // Only a sum treats the two parts of a complex number alike.
  if ((reduction.element == c32 || reduction.element == c64) && op != ncclSum) return std::nullopt;
  switch (reduction.element) {
    case i8: return {{ncclInt8, 1, op}};
    case u8: return {{ncclUint8, 1, op}};
    case i32: return {{ncclInt32, 4, op}};
    case u32: return {{ncclUint32, 4, op}};
    case i64: return {{ncclInt64, 8, op}};
    case u64: return {{ncclUint64, 8, op}};
    case f32: case c32: return {{ncclFloat32, 4, op}};
    case f64: case c64: return {{ncclFloat64, 8, op}};
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

int load_nccl() { return nccl().version; }

ncclUniqueId new_nccl_id() {
  ncclUniqueId id{};
  check("ncclGetUniqueId", nccl().ncclGetUniqueId(&id));
  return id;
}

std::size_t nccl_alignment(kernels::Reduction reduction) {
  const auto arithmetic = arithmetic_for(reduction);
  return arithmetic ? arithmetic->element_bytes : 0;
}

NcclCommunicator::NcclCommunicator(const ContextRef& context, const ncclUniqueId& id, int ranks,
                                   int rank)
    : context_(context) {
  const Current current(context_);
  check("ncclCommInitRank", nccl().ncclCommInitRank(&handle_, ranks, id, rank));
  try {
    while (!settled()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } catch (const Error&) {
    abort();
    throw;
  }
}

template <class Calls>
void NcclCommunicator::in_group(Calls calls) {
  const std::scoped_lock lock(mutex_);
  const Current current(context_);
  ncclComm_t communicator = handle();
  check("ncclGroupStart", nccl().ncclGroupStart());
  // The group must end whatever happens, or it would swallow the application's own NCCL calls.
  try {
    calls(communicator);
  } catch (...) {
    nccl().ncclGroupEnd();
    throw;
  }
  check("ncclGroupEnd", nccl().ncclGroupEnd());
}

void NcclCommunicator::allreduce(std::uintptr_t to, std::uintptr_t from, std::size_t bytes,
                                 kernels::Reduction reduction, CUstream stream) {
  const auto [type, element_bytes, op] = arithmetic_for(reduction).value();
  const std::scoped_lock lock(mutex_);
  const Current current(context_);
  check("ncclAllReduce",
        nccl().ncclAllReduce(at(from), at(to), bytes / element_bytes, type, op, handle(), stream));
}

void NcclCommunicator::exchange(std::span<const NcclMessage> sends,
                                std::span<const NcclMessage> receives, CUstream stream) {
  in_group([&](ncclComm_t communicator) {
    for (const auto& [peer, address, bytes] : receives) {
      check("ncclRecv", nccl().ncclRecv(at(address), bytes, ncclUint8, peer, communicator, stream));
    }
    for (const auto& [peer, address, bytes] : sends) {
      check("ncclSend", nccl().ncclSend(at(address), bytes, ncclUint8, peer, communicator, stream));
    }
  });
}

void NcclCommunicator::rooted_parts(std::span<const NcclPart> parts,
                                    std::optional<kernels::Reduction> reduction, CUstream stream) {
  in_group([&](ncclComm_t communicator) {
    for (const auto& [root, from, to, bytes] : parts) {
      if (!reduction) {
        check("ncclBroadcast",
              nccl().ncclBroadcast(at(from), at(to), bytes, ncclUint8, root, communicator, stream));
        continue;
      }
      const auto [type, element_bytes, op] = arithmetic_for(*reduction).value();
      check("ncclReduce", nccl().ncclReduce(at(from), at(to), bytes / element_bytes, type, op, root,
                                            communicator, stream));
    }
  });
}

void NcclCommunicator::even_parts(const NcclPart& first, const NcclPart& own,
                                  std::optional<kernels::Reduction> reduction, CUstream stream) {
  const std::scoped_lock lock(mutex_);
  const Current current(context_);
  if (!reduction) {
    return check("ncclAllGather", nccl().ncclAllGather(at(own.from), at(first.to), own.bytes,
                                                       ncclUint8, handle(), stream));
  }
  const auto [type, element_bytes, op] = arithmetic_for(*reduction).value();
  check("ncclReduceScatter",
        nccl().ncclReduceScatter(at(first.from), at(own.to), own.bytes / element_bytes, type, op,
                                 handle(), stream));
}

bool NcclCommunicator::settled() {
  throw_if_aborted();
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  ncclResult_t state = ncclSuccess;
  check("ncclCommGetAsyncError", nccl().ncclCommGetAsyncError(handle(), &state));
  check("an NCCL operation", state);
  return state == ncclSuccess;
}

void NcclCommunicator::expect_to_block() {
  const std::scoped_lock lock(abort_mutex_);
  throw_if_aborted();
  may_block_ = true;
}

void NcclCommunicator::end_blocking() noexcept {
  {
    const std::scoped_lock lock(abort_mutex_);
    may_block_ = false;
  }
  if (aborted_) abort();
}

void NcclCommunicator::abort() noexcept {
  {
    const std::scoped_lock lock(abort_mutex_);
    aborted_ = true;
    if (may_block_) return;
  }
  const std::scoped_lock lock(mutex_);
  if (ncclComm_t communicator = std::exchange(handle_, nullptr)) {
    clean_up_in(context_, [&] { nccl().ncclCommAbort(communicator); });
  }
}

void NcclCommunicator::throw_if_aborted() const {
  if (aborted_) throw Error("the NCCL communicator was aborted after another failure");
}

ncclComm_t NcclCommunicator::handle() const {
  throw_if_aborted();
  return handle_;
}

}  // namespace pmpiaccel::gpu
