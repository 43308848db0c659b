// What only jobs on several nodes have: votes by message, one order of calls, and levels.
#include <malloc.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <thread>

#include "ranks/calls.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

// Large enough that auto doesn't stage it.
constexpr std::int64_t kVotingInts = 256 * kKiB / sizeof(int);
constexpr std::int64_t kVotingBlock = 16 * kKiB / sizeof(int);

// The rows and columns of a grid, the node, and the world headed by first and by last ranks.
std::vector<Comm> overlapping_communicators() {
  std::vector<Comm> comms;
  comms.push_back(world_part((world_rank() + 1) % world_size() / 2));
  comms.push_back(world_part(world_rank() % 2));
  comms.push_back(own_node());
  comms.push_back(world_copy());
  comms.push_back(world_part(0, -world_rank()));
  return comms;
}

// The bytes that the simulator has seen copied while a warm call ran.
struct Traffic {
  template <class AnyCall>
  explicit Traffic(AnyCall call) {
    call.run();
    call.reseed(1);
    OK(cudaDeviceSynchronize());
    const SimState before = observed();
    const std::uint64_t nccl_before = calls_of("ncclAllReduce");
    call.start();
    to_host = observed().device_to_host_bytes - before.device_to_host_bytes;
    within_gpus = observed().device_to_device_bytes - before.device_to_device_bytes;
    nccl_calls = calls_of("ncclAllReduce") - nccl_before;
    call.finish();
  }

  std::uint64_t to_host;
  std::uint64_t within_gpus;
  std::uint64_t nccl_calls;
};

bool argument_has(const char* word) { return argument().find(word) != std::string::npos; }

}  // namespace

// Each rank starts the calls in an order of its own, with a blocking one on its node among them.
SCENARIO(overlapping_calls_in_any_order) {
  const std::vector<Comm> comms = overlapping_communicators();
  const Comm node = own_node();
  for (int round = 0; round < rounds(25, 1000); ++round) {
    std::deque<Reduction> calls;
    for (int i = 0; i < std::ssize(comms); ++i) {
      calls.emplace_back(300,
                         Setup{.form = Form::nonblocking, .comm = comms[i], .seed = 8 * round + i});
    }
    std::vector<int> order(calls.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int i) { return scramble(round, world_rank(), i); });
    Reduction local(50, {.comm = node, .seed = round});
    for (const int i : order) {
      calls[i].start();
      if (i == order[round % order.size()]) local.run();
    }
    for (const int i : order) calls[i].finish();
  }
}

THREADED_SCENARIO(overlapping_calls_from_threads) {
  const std::vector<Comm> comms = overlapping_communicators();
  std::deque<std::jthread> threads;
  for (int i = 0; i < std::ssize(comms); ++i) {
    threads.emplace_back([i, comm = MPI_Comm{comms[i]}] {
      use_own_gpu();
      for (int round = 0; round < rounds(12, 500); ++round) {
        const Setup setup{.form = kAllForms[(i + round) % 6], .comm = comm, .seed = 8 * round + i};
        Reduction(100 + 1000 * i, setup).run();
        if (round % 4 == 0) Exchange(even(10), setup).run();
      }
    });
  }
}

SCENARIO(wildcards_match_nothing) {
  const Comm copy = world_copy();
  const std::array<MPI_Comm, 2> comms{MPI_COMM_WORLD, copy};
  const auto make_calls = [&](const auto& look) {
    for (MPI_Comm comm : comms) {
      Reduction reduction(kVotingInts, {.form = Form::nonblocking, .comm = comm});
      Exchange exchange(even(kVotingBlock), {.form = Form::nonblocking, .comm = comm});
      reduction.start();
      exchange.start();
      std::array requests{reduction.request, exchange.request};
      for (int done = 0; done == 0;) {
        look();
        OK(MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE));
      }
      reduction.expect_result();
      exchange.expect_result();
      Reduction(kVotingInts, {.comm = comm}).run();
    }
  };
  make_calls([&] {
    for (MPI_Comm comm : comms) {
      int found = 0;
      OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE));
      CHECK_EQUAL(found, 0);
    }
  });

  std::array receives{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::array values{-1, -1};
  for (const int i : {0, 1}) {
    OK(MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &receives[i]));
  }
  make_calls([] {});
  for (const int i : {0, 1}) {
    OK(MPI_Send(&i, 1, MPI_INT, world_rank(), 0, comms[i]));
    wait_for(receives[i]);
    CHECK_EQUAL(values[i], i);
  }
  OK(MPI_Barrier(MPI_COMM_WORLD));
}

// Call 16 starts the skipping, and votes 17 to 22 come after 1, 2 ... 32 skips. So call 85 is
// followed by 64.
SCENARIO(device_calls_after_many_on_host) {
  constexpr int kHostCalls = 100;
  constexpr int kNextVote = 85 + 64;
  const Comm comm = world_copy();
  for (int call = 0; call < kNextVote + 3; ++call) {
    Setup setup =
        all_in(call < kHostCalls ? Memory::host : Memory::device, {.comm = comm, .seed = call});
    if (call >= kHostCalls && call < kNextVote) setup.data = Data::after_host;
    Exchange(even(kVotingBlock), setup).run();
  }
}

SCENARIO(host_and_device_calls_by_turns) {
  for (int call = 0; call < 60; ++call) {
    const Setup setup = all_in(call % 2 == 0 ? Memory::host : Memory::device, {.seed = call});
    Exchange(even(kVotingBlock), setup).run();
    Reduction(kVotingInts, setup).run();
  }
}

SCENARIO(host_calls_in_every_form) {
  for (const Form form : kAllForms) {
    const Setup setup = all_in(Memory::host, {.form = form, .in_place = form >= Form::wide});
    for (const std::int64_t count : {std::int64_t{5}, kVotingInts, kLargeInts}) {
      Reduction(count, setup).run();
    }
    Exchange(even(kVotingBlock), setup, MPI_INT, Blocks::scattered).run();
  }
  if (simulated()) CHECK_EQUAL(calls_of("cuLaunchKernel") + calls_of("nccl*"), 0);
}

// The argument says who carries data between nodes, "nccl" or "mpi", and whether ranks show their
// "buffers" or their "scratch".
SCENARIO(levels_use) {
  const Traffic traffic{Reduction(kLargeInts)};
  const bool leads = rank_on_node() == own_gpu();
  CHECK_EQUAL(traffic.nccl_calls > 0, leads && argument_has("nccl"));
  // Every rank carries a share.
  CHECK_EQUAL(traffic.to_host > 0, argument_has("mpi"));
  if (size_of(own_node()) > 1) CHECK_EQUAL(traffic.within_gpus > 0, argument_has("scratch"));
}

SCENARIO(only_remote_blocks_are_staged) {
  const Traffic traffic{Exchange(even(kMiB), {}, MPI_BYTE)};
  CHECK_EQUAL(traffic.to_host, kMiB * (world_size() - size_of(own_node())));
}

// Anything that the library kept for each communicator would be larger than the allowance.
SCENARIO(copies_leave_no_memory_behind) {
  const int count = rounds(150, 5000);
  const auto come_and_go = [&] {
    for (int round = 0; round < count; ++round) {
      const Comm comm = round % 2 == 0 ? world_copy() : world_part(0, -world_rank());
      Reduction(10, {.form = kAllForms[round % 3], .comm = comm, .seed = round}).run();
    }
    return mallinfo2().uordblks;
  };
  const std::size_t before = come_and_go();
  const std::size_t after = come_and_go();
  CHECK(after < before + std::size_t{200} * count, "it grew by ", after - before, " bytes");
}

}  // namespace mpitest
