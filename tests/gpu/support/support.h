// What the suites share. Criterion gives each test a process of its own, with no CUDA in it yet.
#pragma once

#include <criterion/criterion.h>
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <sys/types.h>

#include <functional>

#include "test_kernels.h"

// Unlike Criterion's assertions, these also work in a child process or on another thread.
#define MUST(call) ::gputest::must(static_cast<int>(call), 0, #call)
#define MUST_GIVE(call, result) ::gputest::must(static_cast<int>(call), result, #call)

// NCCL is loaded late, as the library loads it, so that the other tests run without it.
#define NCCL(name) reinterpret_cast<decltype(&(name))>(dlsym(::gputest::nccl_library(), #name))

namespace gputest {

constexpr std::size_t kBlockBytes = 2 << 20;

// Throws unless the two are equal.
void must(long long actual, long long expected, const char* what);

// Calls cuInit and makes the device's primary context current.
CUcontext use_device(CUdevice device = 0);
CUcontext current_context();
unsigned long long context_id(CUcontext context);
int device_count();

inline void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
inline CUdeviceptr address(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

// These are left for the end of the process to free.
CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
CUevent new_event();
CUdeviceptr device_memory(std::size_t bytes = kBlockBytes);
// Every word holds `value` by the time this returns.
CUdeviceptr device_words(unsigned value, std::size_t bytes = kBlockBytes);
CUdeviceptr pool_memory();
CUdeviceptr managed_memory();
// One range over two chunks of `chunk_bytes`.
CUdeviceptr vmm_memory(std::size_t& chunk_bytes);
unsigned* pinned_word();

// Reads in `stream`'s order.
unsigned word_at(CUdeviceptr source, CUstream stream = nullptr);

// Keeps a kernel running in a stream until it is opened.
class Gate {
 public:
  Gate(const TestKernels& kernels, CUstream stream);
  ~Gate() { open(); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void open();
  // Whether `call` returned only once the gate was open. It is opened soon after `call` starts.
  bool holds_up(const std::function<void()>& call);

 private:
  unsigned* flag_;
};

// One end of a connection between a test and its child.
class Link {
 public:
  explicit Link(int socket) : socket_(socket) {}

  template <class T>
  void send(const T& value) const {
    write_bytes(&value, sizeof value);
  }
  template <class T>
  T receive() const {
    T value{};
    read_bytes(&value, sizeof value);
    return value;
  }

 private:
  void write_bytes(const void* data, std::size_t bytes) const;
  void read_bytes(void* data, std::size_t bytes) const;

  int socket_;
};

// A forked process. It exits with 0 if `body` returns, and with 1 if it throws.
class Child {
 public:
  explicit Child(const std::function<void(const Link&)>& body);

  // Waits, and gives the exit status or 128 plus the signal.
  int finish() const;

  Link link{-1};

 private:
  pid_t process_;
};

// Null if there is none.
void* nccl_library();

}  // namespace gputest
