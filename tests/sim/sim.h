/* Control and observation of the simulator, for test programs. Each function speaks of the calling
 * process alone. Find them with SIM_FUNCTION, which gives null on real hardware:
 *
 *   if (auto calls = SIM_FUNCTION(sim_calls)) launches = calls("cuLaunchKernel");
 *
 * A call has its plain name, without _v2 or _ptsz. What one stand-in asks of another is neither
 * counted nor failed: cudaMalloc counts as "cudaMalloc" and not as "cuMemAlloc". The names
 * memfd_create, ftruncate, open, mmap and madvise stand for those calls on a memfd whose
 * name starts with "pmpiaccel". docs/simulator.md has the SIM_ environment variables. */
#pragma once

#include <dlfcn.h>
#include <stdint.h>  // NOLINT(modernize-deprecated-headers): C programs include this too.

#define SIM_FUNCTION(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { kSimMaxGpus = 64 };

/* A GPU's index here is its place in the node, whatever CUDA_VISIBLE_DEVICES says. */
struct SimState {
  uint64_t initialized; /* 1 once cuInit was called, also if the runtime called it */

  /* Totals since the process started. Managed memory counts as device memory. */
  uint64_t host_to_device_bytes;
  uint64_t device_to_host_bytes;
  uint64_t device_to_device_bytes;
  uint64_t host_to_host_bytes;
  uint64_t pageable_bytes;  /* the part of those copies that had a pageable side */
  uint64_t invalid_handles; /* uses of a destroyed stream, event, module or communicator */

  /* What is alive now. */
  uint64_t device_bytes; /* plain, pool, VMM and managed */
  uint64_t pinned_bytes; /* allocated or registered */
  uint64_t ipc_mappings;
  uint64_t freed_but_mapped_bytes; /* mapped here, although the exporter has freed them */
  uint64_t mapped_gpus;            /* bit i: memory of GPU i is mapped here through IPC */
  uint64_t streams;
  uint64_t events;
  uint64_t modules;
  uint64_t nccl_communicators;
  uint64_t contexts[kSimMaxGpus];
};

void sim_state(struct SimState* state);

/* How often `call` was made, failures included. A final '*' matches any ending: "nccl*" is all of
 * NCCL, "cuda*" all of the runtime, and "cu*" all of the driver, without the runtime. */
uint64_t sim_calls(const char* call);

enum SimRepeat { kSimNever, kSimOnce, kSimAlways };

/* Makes the `nth` call from now (1 is the next) fail, once or from then on, with no other effect.
 * kSimNever lifts the fault. `error` is the result or the errno; 0 means out of memory for CUDA and
 * for the system's calls, and ncclSystemError for NCCL. A fault in ncclCommGetAsyncError appears
 * as the communicator's error. */
void sim_fail(const char* call, uint64_t nth, enum SimRepeat repeat, int error);

/* How often `call` failed because of sim_fail or SIM_FAIL. Takes '*' as sim_calls does. */
uint64_t sim_faults(const char* call);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
