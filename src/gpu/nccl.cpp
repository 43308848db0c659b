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
  X(ncclSend)                       \
  X(ncclRecv)                       \
  X(ncclGroupStart)                 \
  X(ncclGroupEnd)

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PMPIACCEL_MEMBER(name) decltype(&::name) name;
  PMPIACCEL_NCCL_FUNCTIONS(PMPIACCEL_MEMBER)
#undef PMPIACCEL_MEMBER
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
  int version = 0;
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

void load_nccl() { nccl(); }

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

void NcclCommunicator::allreduce(std::uintptr_t to, std::uintptr_t from, std::size_t bytes,
                                 kernels::Reduction reduction, CUstream stream) {
  const auto arithmetic = arithmetic_for(reduction);
  if (!arithmetic) throw Error("NCCL lacks this type or operation");
  const std::scoped_lock lock(mutex_);
  const Current current(context_);
  check("ncclAllReduce",
        nccl().ncclAllReduce(reinterpret_cast<const void*>(from), reinterpret_cast<void*>(to),
                             bytes / arithmetic->element_bytes, arithmetic->type, arithmetic->op,
                             handle(), stream));
}

void NcclCommunicator::exchange(std::span<const NcclMessage> sends,
                                std::span<const NcclMessage> receives, CUstream stream) {
  const std::scoped_lock lock(mutex_);
  const Current current(context_);
  ncclComm_t communicator = handle();
  check("ncclGroupStart", nccl().ncclGroupStart());
  // The group must end whatever happens, or it would swallow the application's own NCCL calls.
  ncclResult_t first_failure = ncclSuccess;
  const auto post = [&](auto function, std::span<const NcclMessage> messages) {
    for (const NcclMessage& message : messages) {
      if (first_failure != ncclSuccess && first_failure != ncclInProgress) return;
      first_failure = function(reinterpret_cast<void*>(message.address), message.bytes, ncclUint8,
                               message.peer, communicator, stream);
    }
  };
  post(nccl().ncclRecv, receives);
  post(nccl().ncclSend, sends);
  const ncclResult_t ended = nccl().ncclGroupEnd();
  check("ncclSend or ncclRecv", first_failure);
  check("ncclGroupEnd", ended);
}

bool NcclCommunicator::settled() {
  const std::scoped_lock lock(mutex_);
  ncclResult_t state = ncclSuccess;
  check("ncclCommGetAsyncError", nccl().ncclCommGetAsyncError(handle(), &state));
  check("an NCCL operation", state);
  return state == ncclSuccess;
}

void NcclCommunicator::abort() noexcept {
  const std::scoped_lock lock(mutex_);
  if (ncclComm_t communicator = std::exchange(handle_, nullptr)) {
    clean_up_in(context_, [&] { nccl().ncclCommAbort(communicator); });
  }
}

ncclComm_t NcclCommunicator::handle() const {
  if (handle_ == nullptr) throw Error("the NCCL communicator was aborted after another failure");
  return handle_;
}

}  // namespace pmpiaccel::gpu
