// What the leader of a shared GPU maps and copies, as the simulator counts it.
#include <deque>

#include "ranks/calls.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

template <class AnyCall>
std::uint64_t bytes_copied_by(AnyCall& call) {
  const auto copied = [] {
    const SimState state = observed();
    return state.device_to_device_bytes + state.device_to_host_bytes + state.host_to_device_bytes;
  };
  OK(cudaDeviceSynchronize());
  const std::uint64_t before = copied();
  call.start();
  const std::uint64_t after = copied();
  call.finish();
  return after - before;
}

}  // namespace

SCENARIO(large_messages_are_not_copied) {
  Reduction reduction(kLargeInts);
  CHECK_EQUAL(bytes_copied_by(reduction), 0);
  Exchange exchange(even(kMiB / sizeof(int)), {.in_place = true});
  CHECK_EQUAL(bytes_copied_by(exchange), 0);
  // Only the leader has needed a kernel.
  CHECK_EQUAL(calls_of("cuLaunchKernel"), world_rank() == 0 ? 2 : 0);
  CHECK_EQUAL(observed().modules, world_rank() == 0 ? 1 : 0);

  // What can't be mapped goes out to scratch and back, and never to the host.
  Reduction from_a_pool(kLargeInts, all_in(Memory::pool));
  const std::uint64_t before = observed().device_to_device_bytes;
  CHECK_EQUAL(bytes_copied_by(from_a_pool), 2 * kLargeInts * sizeof(int));
  CHECK(observed().device_to_device_bytes - before >= 2 * kLargeInts * sizeof(int));
}

// For two ranks. Each call has 8 MiB and a little of the follower's.
SCENARIO(mappings_keep_to_20_mib) {
  std::deque<Reduction> reductions;
  for (int i = 0; i < 4; ++i) {
    bytes_copied_by(reductions.emplace_back(kLargeInts, Setup{.seed = i}));
    // Four buffers, and perhaps the follower's scratch.
    CHECK(observed().ipc_mappings <= 5);
  }
  // Those that have been idle give way.
  nap(std::chrono::milliseconds(1100));
  CHECK_EQUAL(bytes_copied_by(reductions.emplace_back(kLargeInts)), 0);
  CHECK(observed().ipc_mappings <= 5);
}

SCENARIO(freed_buffers_are_unmapped) {
  for (int i = 0; i < rounds(6, 1000); ++i) {
    Reduction reduction(kMiB / 4 + std::int64_t{1000} * (i % 3), {.seed = i});
    reduction.run();
    CHECK_EQUAL(observed().ipc_mappings, world_rank() == 0 ? 2 : 0);
    CHECK_EQUAL(observed().freed_but_mapped_bytes, 0);
    OK(MPI_Barrier(MPI_COMM_WORLD));
  }
}

}  // namespace mpitest
