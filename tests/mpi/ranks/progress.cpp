// Legal programs that hang or go wrong if a call waits for, or launches before, the wrong thing.
#include <deque>
#include <thread>

#include "ranks/calls.h"
#include "ranks/completion.h"
#include "test_kernels.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

Setup nonblocking_on(MPI_Comm comm, int seed = 0) {
  return {.form = Form::nonblocking, .comm = comm, .seed = seed};
}

// Rank 0 does `meanwhile` with its reduction open. Only then does rank 1 start its own.
void with_a_late_peer(const std::function<void()>& meanwhile) {
  Reduction reduction(1000, nonblocking_on(MPI_COMM_WORLD));
  if (world_rank() == 1) {
    hear_from(0);
    return reduction.run();
  }
  reduction.start();
  // Long enough for a launch that comes too early.
  for (int i = 0; i < 5; ++i) {
    int done = 0;
    OK(MPI_Test(&reduction.request, &done, MPI_STATUS_IGNORE));
    CHECK_EQUAL(done, 0);
    nap(2ms);
  }
  meanwhile();
  tell(1);
  reduction.finish();
}

// Rank 0 has its reduction open and sits in `blocked`, which the others join after their Wait.
void while_rank_0_is_in(const std::function<void()>& blocked, std::int64_t count) {
  Reduction reduction(count, nonblocking_on(MPI_COMM_WORLD));
  if (world_rank() != 0) hear_from(0);
  reduction.start();
  rank_0_tells_all();
  if (world_rank() != 0) reduction.finish();
  blocked();
  reduction.finish();
}

}  // namespace

SCENARIO(device_waits_before_the_peer_starts) {
  // Twice, so that the second finds everything set up.
  for (int round = 0; round < 2; ++round) {
    with_a_late_peer([] { OK(cudaDeviceSynchronize()); });
    with_a_late_peer([] { const Buffer allocated_and_freed(kMiB, {}); });
    const gputest::TestKernels kernels(gputest::TestKernels::Loading::lazy);
    const Array<int> filled(10);
    with_a_late_peer([&] {
      kernels.fill(filled.data(), 10, 7);
      filled.expect({7});
    });
  }
}

SCENARIO(peer_sits_in_another_call) {
  for (const std::int64_t count : {std::int64_t{100}, 5 * kLargeInts}) {
    while_rank_0_is_in(
        [] {
          if (world_rank() == 0) hear_from(1);
          if (world_rank() == 1) tell(0);
        },
        count);
  }
  const Comm other = world_copy();
  while_rank_0_is_in([&] { OK(MPI_Barrier(other)); }, 100);
  while_rank_0_is_in([&] { const Comm part(MPI_Comm_split, MPI_Comm{other}, 0, 0); }, 100);
  while_rank_0_is_in([&] { Reduction(9, {.comm = other}).run(); }, 100);
  while_rank_0_is_in([&] { Reduction(9, all_in(Memory::host, {.comm = other})).run(); }, 100);
}

// Rank 1 can't reach the call unless rank 0 drives the MPI while it waits there.
SCENARIO(call_drives_a_large_message) {
  std::vector<char> message(rounds(8, 64) * kMiB, static_cast<char>(world_rank()));
  const int bytes = static_cast<int>(message.size());
  const auto around = [&](const std::function<void()>& call) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank() == 0) {
      message.back() = 0;
      OK(MPI_Irecv(message.data(), bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request));
      tell(1);
    } else {
      hear_from(0);
      OK(MPI_Ssend(message.data(), bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD));
    }
    call();
    wait_for(request);
    CHECK_EQUAL(message.back(), 1);
  };
  around([] { Reduction(5).run(); });
  for (const Completer completer : all_completers()) {
    around([&] {
      Reduction reduction(5, nonblocking_on(MPI_COMM_WORLD));
      reduction.start();
      complete(completer, {&reduction.request, 1});
      reduction.expect_result();
    });
  }
}

SCENARIO(exchange_drives_a_message) {
  Exchange exchange(even(10));
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank() == 0) OK(MPI_Irecv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
  if (world_rank() == 1) {
    nap(10ms);
    OK(MPI_Ssend(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
  }
  exchange.run();
  wait_for(request);
}

SCENARIO(opposite_orders) {
  const Comm a = world_copy();
  const Comm b = world_copy();
  for (int round = 0; round < rounds(10, 1000); ++round) {
    Reduction on_a(300, nonblocking_on(a, 2 * round));
    Reduction on_b(300, nonblocking_on(b, 2 * round + 1));
    (world_rank() % 2 == 0 ? on_a : on_b).start();
    (world_rank() % 2 == 0 ? on_b : on_a).start();
    std::array requests{on_a.request, on_b.request};
    OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    on_a.expect_result();
    on_b.expect_result();
  }
}

// Each rank starts with its right neighbour, so the first calls form a cycle.
SCENARIO(cycle_of_pairs) {
  const int ranks = world_size();
  std::vector<Comm> pairs;
  for (int left = 0; left < ranks; ++left) {
    const bool member = world_rank() == left || world_rank() == (left + 1) % ranks;
    pairs.push_back(world_part(member ? 0 : MPI_UNDEFINED));
  }
  for (int round = 0; round < rounds(10, 1000); ++round) {
    Reduction right(300, nonblocking_on(pairs[world_rank()], round));
    Reduction left(300, nonblocking_on(pairs[(world_rank() + ranks - 1) % ranks], round));
    right.start();
    left.start();
    right.finish();
    left.finish();
  }
}

SCENARIO(first_call_on_a_copy_while_one_is_pending) {
  for (int round = 0; round < rounds(30, 200); ++round) {
    Reduction on_parent(20, nonblocking_on(MPI_COMM_WORLD, round));
    on_parent.start();
    const Comm copy = world_copy();
    Reduction on_copy(20, nonblocking_on(copy, -1 - round));
    on_copy.start();
    on_copy.finish();
    on_parent.finish();
  }
}

// Ranks 2 and 3 take no part, and nothing may need them.
SCENARIO(first_call_among_some_ranks) {
  const Comm half = world_part(world_rank() / 2);
  if (world_rank() >= 2) return hear_from(0);
  try_each_call({.comm = half});
  rank_0_tells_all(2);
}

// Sizes jump between routes, one rank lags, and the send buffer is overwritten at once.
SCENARIO(back_to_back) {
  const gputest::TestKernels kernels;
  const Array<int> send(kLargeInts);
  const std::array<std::int64_t, 10> counts{1, 9000, 2, 70000, 33, 1, kLargeInts, 5, 2049, 640};
  std::deque<Array<int>> results(counts.begin(), counts.end());
  for (int round = 0; round < rounds(300, 100'000); round += counts.size()) {
    for (int i = 0; i < std::ssize(counts); ++i) {
      const std::uint64_t luck = scramble(round, i);
      if (static_cast<int>(luck % 16) == world_rank()) nap(std::chrono::microseconds(luck >> 54));
      kernels.fill(send.data(), counts[i], round + i + world_rank() + 1);
      allreduce(Data::plain, send.data(), results[i].data(), static_cast<int>(counts[i]), MPI_INT,
                MPI_SUM);
    }
    for (int i = 0; i < std::ssize(counts); ++i) {
      results[i].expect({world_size() * (round + i) + rank_total()});
    }
  }
}

THREADED_SCENARIO(a_thread_for_each_step) {
  for (const Memory memory : {Memory::device, Memory::pool, Memory::managed}) {
    Reduction reduction(100, all_in(memory, nonblocking_on(MPI_COMM_WORLD)));
    std::thread([&] { reduction.start(); }).join();
    std::thread([&] { wait_for(reduction.request); }).join();
    reduction.expect_result();
    Reduction blocking(100, all_in(memory));
    std::thread([&] { blocking.start(); }).join();
    blocking.expect_result();
  }
}

THREADED_SCENARIO(a_communicator_for_each_thread) {
  std::vector<Comm> comms;
  while (comms.size() < 8) comms.push_back(world_copy());
  std::deque<std::jthread> threads;
  for (int i = 0; i < std::ssize(comms); ++i) {
    threads.emplace_back([i, comm = MPI_Comm{comms[i]}] {
      use_own_gpu();
      for (int round = 0; round < rounds(8, 500); ++round) {
        const Setup setup{.form = kForms[(i + round) % 4], .comm = comm, .seed = 8 * round + i};
        Reduction(100 + 1000 * i, setup).run();
        if (round % 4 == 0) Reduction(10, all_in(Memory::host, setup)).run();
      }
    });
  }
}

}  // namespace mpitest
