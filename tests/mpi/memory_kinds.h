// The kinds of memory, for the ranks' buffers and for the random programs that name them.
#pragma once

#include <array>

namespace mpitest {

enum class Memory { device, driver, managed, pool, vmm, host, pinned, registered };
inline constexpr std::array kMemoryNames{"device", "driver", "managed", "pool",
                                         "vmm",    "host",   "pinned",  "registered"};

constexpr bool on_gpu(Memory memory) { return memory < Memory::host; }
constexpr const char* name_of(Memory memory) { return kMemoryNames[static_cast<int>(memory)]; }

}  // namespace mpitest
