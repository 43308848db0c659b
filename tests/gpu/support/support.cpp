#include "support/support.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

namespace gputest {

void must(long long actual, long long expected, const char* what) {
  if (actual == expected) return;
  throw std::runtime_error(what + (" gave " + std::to_string(actual)) + ", not " +
                           std::to_string(expected));
}

CUcontext use_device(CUdevice device) {
  CUcontext context = nullptr;
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, device));
  MUST(cuCtxSetCurrent(context));
  return context;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  MUST(cuCtxGetCurrent(&context));
  return context;
}

unsigned long long context_id(CUcontext context) {
  unsigned long long id = 0;
  MUST(cuCtxGetId(context, &id));
  return id;
}

int device_count() {
  int count = 0;
  MUST(cuInit(0));
  MUST(cuDeviceGetCount(&count));
  return count;
}

CUstream new_stream(unsigned flags) {
  CUstream stream = nullptr;
  MUST(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent new_event() {
  CUevent event = nullptr;
  MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUdeviceptr device_memory(std::size_t bytes) {
  CUdeviceptr memory = 0;
  MUST(cuMemAlloc(&memory, bytes));
  return memory;
}

CUdeviceptr device_words(unsigned value, std::size_t bytes) {
  const CUdeviceptr memory = device_memory(bytes);
  MUST(cuMemsetD32(memory, value, bytes / sizeof value));
  MUST(cuStreamSynchronize(nullptr));
  return memory;
}

CUdeviceptr pool_memory() {
  CUdeviceptr memory = 0;
  MUST(cuMemAllocAsync(&memory, kBlockBytes, nullptr));
  MUST(cuStreamSynchronize(nullptr));
  return memory;
}

CUdeviceptr managed_memory() {
  CUdeviceptr memory = 0;
  MUST(cuMemAllocManaged(&memory, kBlockBytes, CU_MEM_ATTACH_GLOBAL));
  return memory;
}

CUdeviceptr vmm_memory(std::size_t& chunk_bytes) {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
  MUST(cuCtxGetDevice(&properties.location.id));
  MUST(cuMemGetAllocationGranularity(&chunk_bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUdeviceptr range = 0;
  MUST(cuMemAddressReserve(&range, 2 * chunk_bytes, 0, 0, 0));
  for (const CUdeviceptr start : {range, range + chunk_bytes}) {
    CUmemGenericAllocationHandle chunk = 0;
    MUST(cuMemCreate(&chunk, chunk_bytes, &properties, 0));
    MUST(cuMemMap(start, chunk_bytes, 0, chunk, 0));
    MUST(cuMemRelease(chunk));
  }
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  MUST(cuMemSetAccess(range, 2 * chunk_bytes, &access, 1));
  return range;
}

unsigned* pinned_word() {
  void* memory = nullptr;
  MUST(cuMemHostAlloc(&memory, sizeof(unsigned), CU_MEMHOSTALLOC_DEVICEMAP));
  return new (memory) unsigned(0);
}

unsigned word_at(CUdeviceptr source, CUstream stream) {
  unsigned word = 0;
  MUST(cuMemcpyAsync(address(&word), source, sizeof word, stream));
  MUST(cuStreamSynchronize(stream));
  return word;
}

Gate::Gate(const TestKernels& kernels, CUstream stream) : flag_(pinned_word()) {
  kernels.hold(flag_, stream);
}

void Gate::open() { std::atomic_ref(*flag_).store(1); }

bool Gate::holds_up(const std::function<void()>& call) {
  std::atomic<bool> returned = false;
  // A slow machine can only make a call that doesn't wait look as if it did, so the gate stays
  // shut for far longer than such a call takes.
  const std::jthread opener([&] {
    for (int waited_ms = 0; waited_ms < 200 && !returned; ++waited_ms) usleep(1000);
    open();
  });
  call();
  const bool was_open = std::atomic_ref(*flag_).load() != 0;
  returned = true;
  return was_open;
}

void Link::write_bytes(const void* data, std::size_t bytes) const {
  MUST_GIVE(::send(socket_, data, bytes, MSG_NOSIGNAL), static_cast<long long>(bytes));
}

void Link::read_bytes(void* data, std::size_t bytes) const {
  MUST_GIVE(recv(socket_, data, bytes, MSG_WAITALL), static_cast<long long>(bytes));
}

Child::Child(const std::function<void(const Link&)>& body) {
  std::array<int, 2> ends{};
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()));
  process_ = fork();
  MUST_GIVE(process_ >= 0, true);
  const bool is_child = process_ == 0;
  close(ends[!is_child]);
  link = Link(ends[is_child]);
  if (!is_child) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(link);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "in the child: %s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

int Child::finish() const {
  int status = 0;
  MUST_GIVE(waitpid(process_, &status, 0), process_);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void* nccl_library() {
  static void* const library = dlopen("libnccl.so.2", RTLD_NOW);
  return library;
}

}  // namespace gputest
