// What the stand-in for NCCL needs from the driver beyond its public calls.
#pragma once

#include <functional>

#include "driver/api.h"

#pragma GCC visibility push(default)
namespace sim {

// Runs `kernel` on the stream's thread, where it counts as a running kernel.
CUresult launch_native(CUstream stream, std::function<void()> kernel);

// Where the simulator finds the bytes, or null if a kernel of the current context can't reach them.
unsigned char* view_of(const void* pointer, std::size_t bytes);

CUresult await_running_kernels();

}  // namespace sim
#pragma GCC visibility pop
