// Nonblocking calls that must advance while their rank is elsewhere, and exchanges among them.
#include <filesystem>
#include <fstream>

#include "ranks/calls.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

const Setup kNonblocking{.form = Form::nonblocking};

// Rank 0 has started its call and sits in MPI_Recv until the last rank has finished its own.
template <class AnyCall>
void run_beside_a_receive(AnyCall call) {
  const int last = world_size() - 1;
  if (world_rank() != 0) hear_from(0);
  call.start();
  rank_0_tells_all();
  if (world_rank() == 0) hear_from(last);
  call.finish();
  if (world_rank() == last) tell(0);
}

// Of the library's thread, as Linux counts them. Each is a time that it ran.
long context_switches() {
  long switches = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    std::string word;
    if (!(status >> word >> word) || word != "pmpiaccel") continue;
    for (long count = 0; status >> word;) {
      if (word.ends_with("ctxt_switches:") && status >> count) switches += count;
    }
  }
  return switches;
}

}  // namespace

// No rank makes an MPI call between the start and the moment that its result is whole.
SCENARIO(finishes_with_no_mpi_call) {
  const std::int64_t least = argument() == "large" ? 2 * kMediumInts : 1;
  for (const std::int64_t count : {least + 2, least + kMediumInts}) {
    const Array<int> send(count, {world_rank() + 1}, {Memory::managed});
    const Array<int> recv(count, {0}, {Memory::managed});
    OK(cudaDeviceSynchronize());
    const MPI_Request request = iallreduce(Data::plain, send.data(), recv.data(),
                                           static_cast<int>(count), MPI_INT, MPI_SUM);
    while (recv.load() != std::vector(count, rank_total())) nap(1ms);
    wait_for(request);
  }
}

// A thread that kept polling would never show the same count twice, and the job would time out.
SCENARIO(idle_library_sleeps) {
  run_beside_a_receive(Reduction(5, kNonblocking));
  long switches = 0;
  do {
    switches = context_switches();
    nap(30ms);
  } while (context_switches() != switches);
  CHECK(world_rank() != 0 || switches > 0, "the thread was not found");
}

// Rank 0 is blocked inside the MPI's own call while its peers wait for its earlier one.
SCENARIO(pending_beside_a_staged_call) {
  for (int round = 0; round < 4; ++round) {
    Reduction pending(5, kNonblocking);
    const Array<long double> wide(1, {1.0L});
    if (world_rank() != 0) nap(20ms);
    pending.start();
    if (world_rank() != 0) pending.finish();
    allreduce(Data::irregular, MPI_IN_PLACE, wide.data(), 1, MPI_LONG_DOUBLE, MPI_SUM);
    CHECK_EQUAL(wide.load()[0], world_size());
    pending.finish();
  }
}

SCENARIO(exchange_beside_a_receive) {
  for (const std::int64_t count : {std::int64_t{3}, kMediumInts}) {
    run_beside_a_receive(Exchange(even(count), kNonblocking));
  }
}

SCENARIO(large_calls_beside_a_receive) {
  run_beside_a_receive(Reduction(kLargeInts, kNonblocking));
  run_beside_a_receive(Exchange(even(kMediumInts), kNonblocking));
  Reduction(kMediumInts).run();
}

// The communicators are freed while the calls are pending, too.
SCENARIO(exchanges_in_opposite_orders) {
  std::array comms{world_copy(), world_copy()};
  std::array exchanges{Exchange(even(5000), {.form = Form::nonblocking, .comm = comms[0]}),
                       Exchange(even(7), {.form = Form::nonblocking, .comm = comms[1], .seed = 1})};
  exchanges[world_rank() % 2].start();
  exchanges[1 - world_rank() % 2].start();
  for (Comm& comm : comms) comm.free();
  for (Exchange& exchange : exchanges) exchange.finish();
}

// Rank 0 comes first, with host or with device memory, and sends every other int of its buffer.
SCENARIO(nonblocking_exchanges_of_mixed_ranks) {
  constexpr int kCount = 150'000;
  const int size = world_size();
  for (const bool first_on_host : {false, true}) {
    const bool on_host = (world_rank() % 2 == 0) == first_on_host;
    const Placement placement{on_host ? Memory::host : Memory::device};
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    OK(MPI_Type_commit(&spaced));
    const std::vector counts(size, kCount);
    std::vector<int> places;
    std::vector<int> expected;
    for (int peer = 0; peer < size; ++peer) {
      places.push_back(peer * kCount);
      for (int i = 0; i < kCount; ++i) expected.insert(expected.end(), {peer + 1, -2});
    }
    const Array<int> send(std::ssize(expected), {world_rank() + 1, -1}, placement);
    const Array<int> recv(std::ssize(expected), {-2}, placement);

    if (world_rank() != 0) hear_from(0);
    note(Call::ialltoallv, on_host && first_on_host ? Data::host : Data::mixed, MPI_COMM_WORLD,
         static_cast<std::int64_t>(sizeof(int)) * size * kCount);
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Ialltoallv(send.data(), counts.data(), places.data(), spaced, recv.data(), counts.data(),
                      places.data(), spaced, MPI_COMM_WORLD, &request));
    OK(MPI_Type_free(&spaced));
    rank_0_tells_all();
    wait_for(request);
    recv.expect(expected);
  }
}

}  // namespace mpitest
