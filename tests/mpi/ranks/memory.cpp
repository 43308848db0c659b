// Kinds of memory, ranks that mix them, and processes that use two GPUs.
#include <deque>

#include "ranks/calls.h"
#include "ranks/simulator.h"
#include "test_kernels.h"

namespace mpitest {
namespace {

using enum Memory;

// For a call in which some ranks have only host buffers and others have device buffers.
Setup mixed_rank(bool on_host, Form form = Form::blocking, int seed = 0) {
  const Data host_data = form == Form::blocking ? Data::host : Data::host_racing;
  return all_in(on_host ? host : device,
                {.form = form, .seed = seed, .data = on_host ? host_data : Data::mixed});
}

constexpr std::array<std::int64_t, 6> kMixedCounts{
    1, kMiB / 4 - 1, kMiB / 4, kMiB / 2 - 1, kMiB / 2, 5 * kMiB / 4 + 1};

// Rank 0 starts before the others, and so decides how the call is made.
void rank_0_first(bool rank_0_on_host) {
  const bool on_host = (world_rank() == 0) == rank_0_on_host;
  for (const std::int64_t count : kMixedCounts) {
    Setup setup = mixed_rank(on_host, Form::nonblocking);
    setup.in_place = count % 2 == 0;
    setup.data = on_host && rank_0_on_host ? Data::host : Data::mixed;
    Reduction reduction(count, setup, MPI_UNSIGNED, count == 1 ? Op::max : Op::sum);
    if (world_rank() != 0) hear_from(0);
    reduction.start();
    rank_0_tells_all();
    // Rank 0's part goes on while it sits in a receive.
    if (world_rank() == 0) hear_from(1);
    reduction.finish();
    if (world_rank() == 1) tell(0);
  }
}

}  // namespace

SCENARIO(each_call) { try_each_call(); }

SCENARIO(each_device_kind) {
  for (const Memory memory : {device, driver, managed, pool, vmm}) try_each_call(all_in(memory));
  constexpr std::array kKinds{pool, vmm, device, managed};
  Setup setup{.send = {kKinds[world_rank() % 4]}, .recv = {kKinds[(world_rank() + 1) % 4]}};
  try_each_call(setup);
  Reduction(rounds(1 << 20, 1 << 22), setup, MPI_FLOAT).run();
  setup.in_place = true;
  try_each_call(setup);
}

SCENARIO(each_host_kind) {
  for (const Memory memory : {host, pinned, registered}) try_each_call(all_in(memory));
  static int in_static_data;
  int on_stack = world_rank() + 1;
  allreduce(Data::host, &on_stack, &in_static_data, 1, MPI_INT, MPI_SUM);
  CHECK_EQUAL(in_static_data, rank_total());
}

// The CPU reads the result as soon as the call returns.
SCENARIO(managed_memory_from_both_sides) {
  const gputest::TestKernels kernels;
  const Array<int> by_cpu(1000, {}, {managed});
  const Array<int> by_kernel(1000, {}, {managed});
  OK(cudaDeviceSynchronize());
  std::fill_n(by_cpu.data(), 1000, world_rank() + 1);
  kernels.fill(by_kernel.data(), 1000, world_rank() + 1, nullptr, std::chrono::milliseconds(20));
  for (int* values : {by_kernel.data(), by_cpu.data()}) {
    allreduce(Data::plain, MPI_IN_PLACE, values, 1000, MPI_INT, MPI_SUM);
    CHECK_EQUAL(std::count(values, values + 1000, rank_total()), 1000);
  }
}

SCENARIO(some_ranks_on_host) {
  for (const bool on_host : {world_rank() % 2 == 0, world_rank() == world_size() - 1}) {
    for (const Form form : kBlockingAndNot) {
      for (const std::int64_t count : kMixedCounts) {
        Reduction(count, mixed_rank(on_host, form)).run();
      }
    }
    Setup setup = mixed_rank(on_host);
    Exchange(even(1000), setup, MPI_INT, Blocks::scattered).run();
    Reduction(rounds(100, 1 << 22), setup, MPI_UINT8_T, Op::min).run();
    setup.in_place = true;
    Exchange(even(70000), setup).run();
  }
}

SCENARIO(one_buffer_on_host) {
  for (const Memory memory : {host, pinned}) {
    try_each_call({.recv = {memory}});
    try_each_call({.send = {memory}});
  }
  // On one rank only.
  try_each_call({.recv = {world_rank() == 1 ? host : device}, .data = Data::mixed});
}

SCENARIO(mixed_and_device_calls_by_turns) {
  for (int round = 0; round < 100; ++round) {
    const Form form = kBlockingAndNot[round / 2 % 2];
    Reduction(40, {.form = form, .seed = round}).run();
    Reduction(40, mixed_rank(world_rank() == round % world_size(), form, round)).run();
  }
}

SCENARIO(host_rank_first) { rank_0_first(true); }
SCENARIO(device_rank_first) { rank_0_first(false); }

// Rank 0 exchanges only with itself, so the MPI need not hold it back.
SCENARIO(host_rank_runs_ahead) {
  std::deque<Exchange> exchanges;
  for (int round = 0; round < 100; ++round) {
    exchanges.emplace_back([](int from, int to) { return (from == 0) == (to == 0) ? 20 : 0; },
                           mixed_rank(world_rank() == 0, Form::blocking, round));
  }
  if (world_rank() != 0) nap(std::chrono::milliseconds(50));
  for (Exchange& exchange : exchanges) exchange.run();
  Exchange(even(20)).run();
}

SCENARIO(two_gpus_by_turns) {
  for (int round = 0; round < 4; ++round) {
    const Placement placement{.gpu = own_gpu(round % 2)};
    try_each_call({.send = placement, .recv = placement, .seed = round});
  }
  std::deque<Reduction> pending;
  for (int round = 0; round < 8; ++round) {
    const Placement placement{.gpu = own_gpu(round % 2)};
    pending.emplace_back(
        round % 4 < 2 ? 5000 : kLargeInts,
        Setup{Form::nonblocking, false, placement, placement, MPI_COMM_WORLD, round});
  }
  for (Reduction& reduction : pending) reduction.start();
  for (Reduction& reduction : pending) reduction.finish();
  int current = -1;
  OK(cudaGetDevice(&current));
  CHECK_EQUAL(current, own_gpu());
}

SCENARIO(buffers_on_different_gpus) {
  for (const Memory memory : {device, pool}) {
    Setup setup{.send = {memory, 0, own_gpu(1)}, .recv = {memory, 0, own_gpu()}};
    Exchange(even(500), {.send = setup.send, .recv = setup.recv, .data = Data::mixed}).run();
    for (const Form form : kBlockingAndNot) {
      setup.form = form;
      for (const std::int64_t count : {std::int64_t{9}, kLargeInts}) Reduction(count, setup).run();
    }
  }
}

SCENARIO(addresses_are_reused) {
  const auto held = [] { return simulated() ? observed().device_bytes : 0; };
  Reduction(kMediumInts).run();
  const std::uint64_t before = held();
  for (int round = 0; round < rounds(100, 1000); ++round) {
    Reduction(1 + static_cast<int>(scramble(round) % 5) * 3000, {.seed = round}).run();
  }
  CHECK_EQUAL(held(), before);
  if (simulated()) CHECK_EQUAL(observed().freed_but_mapped_bytes, 0);
}

SCENARIO(one_address_as_device_then_host) {
  const void* first = nullptr;
  for (const Memory memory : {device, device, pinned, device, managed, pinned}) {
    Reduction reduction(100, all_in(memory, {.in_place = true}));
    reduction.run();
    // The first call's own allocations move the later ones.
    if (first == nullptr && memory == pinned) first = reduction.recv();
    if (first != nullptr) CHECK(reduction.recv() == first, "the simulator gave a new address");
  }
}

}  // namespace mpitest
