// What calls cost and hold, as the simulator counts it.
#include <algorithm>
#include <bit>
#include <fstream>

#include "ranks/calls.h"
#include "ranks/collective.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

std::uint64_t calls_of_all(std::initializer_list<const char*> patterns) {
  std::uint64_t total = 0;
  for (const char* pattern : patterns) total += calls_of(pattern);
  return total;
}

struct Cost {
  std::uint64_t launches = calls_of_all({"cuLaunchKernel", "ncclAllReduce"});
  // All but launches, queries, events that are recorded, and changes of the current context.
  std::uint64_t other_calls =
      calls_of_all({"cu*", "cuda*", "nccl*"}) - launches -
      calls_of_all({"cuPointerGet*", "cuCtxGet*", "cuCtxPushCurrent", "cuCtxPopCurrent",
                    "cuStreamQuery", "cuEventQuery", "cuEventRecord", "ncclCommGetAsyncError",
                    "cuThreadExchangeStreamCaptureMode"});
  std::uint64_t copies = calls_of("cuMemcpyAsync");
  std::uint64_t host_bytes = observed().host_to_device_bytes + observed().device_to_host_bytes;
};

// For each GPU: its first rank launches. The earlier calls are on the same buffers.
template <class AnyCall>
void expect_one_launch(AnyCall call) {
  for (int seed = 1; seed <= 2; ++seed) {
    call.start();
    call.finish();
    call.reseed(seed);
  }
  OK(cudaDeviceSynchronize());
  const Cost before;
  call.start();
  OK(MPI_Wait(&call.request, MPI_STATUS_IGNORE));
  const Cost after;
  CHECK_EQUAL(after.launches - before.launches, world_rank() == own_gpu() ? 1 : 0);
  CHECK_EQUAL(after.other_calls - before.other_calls, 0);
  CHECK_EQUAL(after.host_bytes - before.host_bytes, 0);
  call.expect_result();
  if (call.request != MPI_REQUEST_NULL) OK(MPI_Request_free(&call.request));
}

// Those that hold rank 0 and at least one other. Null on the ranks that are left out.
std::vector<Comm> subsets_with_rank_0() {
  std::vector<Comm> subsets;
  for (int members = 3; members < 1 << world_size(); members += 2) {
    subsets.push_back(world_part((members >> world_rank() & 1) != 0 ? 0 : MPI_UNDEFINED));
  }
  return subsets;
}

bool has_mapping_named(const std::string& name) {
  return text(std::ifstream("/proc/self/maps").rdbuf()).find(name) != std::string::npos;
}

}  // namespace

SCENARIO(warm_calls) {
  // By then oneshot has cleaned its mailbox, which it does once in half a billion rounds.
  for (int i = 0; i < 2; ++i) Reduction(1).run();
  for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
    for (const std::int64_t bytes : {std::int64_t{8}, 100 * kKiB, kMiB}) {
      const Setup setup{.form = form, .in_place = bytes == kMiB, .recv = {.shift = 8}};
      expect_one_launch(Reduction(bytes / 8, setup, MPI_DOUBLE));
    }
  }
}

SCENARIO(warm_exchanges) {
  const Counts skewed = [](int from, int to) { return from == 0 || to == 0 ? 100'000 : from + to; };
  for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
    for (const bool in_place : {false, true}) {
      for (const Counts& counts : {even(1), skewed}) {
        expect_one_launch(Exchange(counts, {.form = form, .in_place = in_place}));
      }
    }
  }
}

SCENARIO(warm_collectives) {
  for (const Kind kind : kinds_from(Kind::allreduce, Kind::scatterv)) {
    for (const Form form : {Form::blocking, Form::nonblocking}) {
      for (const std::int64_t count : {3, 12'345}) {
        AnyCollective call({.kind = kind,
                            .count = count,
                            .root = 1,
                            .setup = {.form = form},
                            .has_empty_blocks = false});
        for (int round = 0; round < 3; ++round) call.run();
        MPI_Request request = MPI_REQUEST_NULL;
        OK(cudaDeviceSynchronize());
        const Cost before;
        call.start(request);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        const Cost after;
        const std::string which = text("kind ", static_cast<int>(kind), " of ", count);
        CHECK_EQUAL(after.launches - before.launches, world_rank() == own_gpu() ? 1 : 0, which);
        // A rank that keeps a part of a reduction copies it out within the GPU.
        const bool keeps_part = kind >= Kind::reduce && kind <= Kind::reduce_scatter_block;
        const std::uint64_t copies = after.copies - before.copies;
        CHECK(copies <= (keeps_part ? 1 : 0), which);
        CHECK_EQUAL(after.other_calls - before.other_calls, copies, which);
        CHECK_EQUAL(after.host_bytes - before.host_bytes, 0, which);
        call.expect_result();
      }
    }
  }
}

SCENARIO(host_calls_leave_the_gpu_alone) {
  Reduction(1).run();
  const Cost before;
  try_each_call(all_in(Memory::host));
  const Cost after;
  CHECK_EQUAL(after.launches + after.other_calls, before.launches + before.other_calls);
}

SCENARIO(nccl_communicators_are_shared) {
  Reduction(1).run();
  CHECK_EQUAL(calls_of("nccl*"), 0);
  const Comm copy = world_copy();
  const Comm reversed = world_part(0, -world_rank());
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_Comm{copy}, MPI_Comm{reversed}}) {
    try_each_call({.comm = comm});
  }
  CHECK_EQUAL(calls_of("ncclCommInitRank*"), 1);
  CHECK_EQUAL(observed().nccl_communicators, 1);
}

// For five ranks, which make 15 subsets.
SCENARIO(nccl_communicators_are_bounded) {
  constexpr std::size_t kMostLive = 8;
  constexpr std::size_t kMostIdle = 2;
  for (int round = 0; round < 2; ++round) {
    std::vector<Comm> subsets = subsets_with_rank_0();
    for (std::size_t i = 0; i < subsets.size(); ++i) {
      // The second round starts with those that were refused.
      MPI_Comm comm = subsets[round == 0 ? i : subsets.size() - 1 - i];
      if (comm == MPI_COMM_NULL) continue;
      Reduction(kLargeInts, {.comm = comm, .data = i < kMostLive ? Data::plain : Data::beyond_nccl})
          .run();
      CHECK(observed().nccl_communicators <= kMostLive);
    }
    if (world_rank() == 0) CHECK_EQUAL(observed().nccl_communicators, kMostLive);
    subsets.clear();
    CHECK(observed().nccl_communicators <= kMostIdle);
    if (world_rank() == 0) CHECK_EQUAL(observed().nccl_communicators, kMostIdle);
  }
}

// For six ranks, which make 31 subsets.
SCENARIO(mesh_groups_are_bounded) {
  const std::vector<Comm> subsets = subsets_with_rank_0();
  for (std::size_t i = 0; i < 20; ++i) {
    if (subsets[i] == MPI_COMM_NULL) continue;
    Reduction(10, {.comm = subsets[i], .data = i < 15 ? Data::plain : Data::beyond_groups}).run();
  }
  CHECK(observed().device_bytes <= 37 * kMiB && observed().ipc_mappings < 6);
}

SCENARIO(device_is_reset) {
  OK(cudaDeviceReset());
  use_own_gpu();
}

// With staging forced.
SCENARIO(pinned_memory_is_reused) {
  const auto stage = [](int round) {
    // With one buffer on the host it goes through the pool, and the reduction through the window.
    Exchange exchange(even(100'000 - 10 * round), {.recv = {Memory::host}, .seed = round});
    Reduction reduction(kLargeInts, {.seed = round});
    OK(cudaDeviceSynchronize());
    const SimState before = observed();
    exchange.start();
    reduction.start();
    CHECK(observed().device_to_host_bytes > before.device_to_host_bytes);
    CHECK_EQUAL(observed().pageable_bytes, before.pageable_bytes);
    exchange.expect_result();
    reduction.expect_result();
    return std::pair(observed().pinned_bytes, calls_of_all({"cuMemHost*", "cuMemAllocHost"}));
  };
  const auto first = stage(0);
  for (int round = 1; round < 6; ++round) CHECK(stage(round) == first);
}

PROGRAM(nothing_outlives_finalize) {
  OK(MPI_Init(nullptr, nullptr));
  use_own_gpu();
  try_each_call();
  try_each_call({.send = {Memory::host}});
  try_each_call(all_in(Memory::pool));
  // The application need not free its communicators.
  MPI_Comm kept = MPI_COMM_NULL;
  OK(MPI_Comm_split(MPI_COMM_WORLD, world_rank() / 2, 0, &kept));
  try_each_call({.comm = kept});
  OK(cudaDeviceSynchronize());

  const auto holdings = [] {
    const SimState state = observed();
    return std::array{state.device_bytes,
                      state.pinned_bytes,
                      state.ipc_mappings,
                      state.streams,
                      state.events,
                      state.modules,
                      state.nccl_communicators,
                      std::uint64_t{has_mapping_named("memfd:pmpiaccel")}};
  };
  if (world_rank() == 0) CHECK(std::ranges::count(holdings(), 0) == 0);
  OK(MPI_Finalize());
  for (int i = 0; const std::uint64_t held : holdings()) CHECK_EQUAL(held, 0, "holding ", i++);
  CHECK_EQUAL(observed().invalid_handles, 0);
}

// The argument has a digit for each rank: a GPU that must be one of its two neighbours.
SCENARIO(ring_neighbours) {
  Reduction(1000).run();
  const std::uint64_t mapped = observed().mapped_gpus;
  CHECK_EQUAL(std::popcount(mapped), 2);
  CHECK((mapped >> (argument().at(world_rank()) - '0') & 1) != 0, "the mask is ", mapped);
}

}  // namespace mpitest
