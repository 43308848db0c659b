// The requests of point-to-point calls: restarted, cancelled, freed, many at once, and behind
// streams.
#include <atomic>
#include <thread>

#include "ranks/messages.h"
#include "test_kernels.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

constexpr int kLarge = 70'000;

bool was_cancelled(MPI_Request& request) {
  MPI_Status status{};
  int cancelled = 0;
  OK(MPI_Wait(&request, &status));
  OK(MPI_Test_cancelled(&status, &cancelled));
  return cancelled != 0;
}

SCENARIO(persistent_messages) {
  Array<int> send(kLarge);
  Array<int> recv(kLarge + 1);
  Array<int> on_host(1, {}, kOnHost);
  MPI_Request requests[4];
  OK(MPI_Recv_init(recv.data(), kLarge + 1, MPI_INT, MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD,
                   requests));
  OK(MPI_Recv_init(on_host.data(), 1, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, requests + 1));
  OK(MPI_Send_init(send.data(), kLarge, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, requests + 2));
  OK(MPI_Send_init(send.data(), 1, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, requests + 3));
  for (int round = 0; round < 4; ++round) {
    send.store({10 * round + world_rank()});
    recv.store({-round});
    for (const char* call : {"MPI_Recv_init", "MPI_Send_init", "MPI_Send_init"}) note_staged(call);
    OK(MPI_Startall(4, requests));
    MPI_Status statuses[4];
    OK(MPI_Waitall(4, requests, statuses));
    expect_status(statuses[0], kTag, kLarge);
    std::vector<int> expected(kLarge, 10 * round + other_rank());
    expected.push_back(-round);
    recv.expect(expected);
    on_host.expect({expected[0]});
  }
  for (MPI_Request& request : requests) OK(MPI_Request_free(&request));
}

SCENARIO(cancelled_receives) {
  const Array<int> buffer(2, {-1});
  MPI_Request request = staged_receive(buffer.data(), 2);
  OK(MPI_Cancel(&request));
  CHECK(was_cancelled(request));

  MPI_Request persistent = MPI_REQUEST_NULL;
  STAGED(MPI_Recv_init, buffer.data(), 2, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, &persistent);
  OK(MPI_Start(&persistent));
  OK(MPI_Cancel(&persistent));
  CHECK(was_cancelled(persistent));
  buffer.expect({-1});

  // It can be started again, and once its message has come it is too late to cancel.
  note_staged("MPI_Recv_init");
  OK(MPI_Start(&persistent));
  OK(MPI_Barrier(MPI_COMM_WORLD));
  const int values[] = {1, 2};
  OK(MPI_Ssend(values, 2, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD));
  OK(MPI_Barrier(MPI_COMM_WORLD));
  OK(MPI_Cancel(&persistent));
  CHECK(!was_cancelled(persistent));
  buffer.expect({1, 2});
  OK(MPI_Request_free(&persistent));
}

void free_request(MPI_Request request) {
  OK(MPI_Request_free(&request));
  CHECK_EQUAL(request, MPI_REQUEST_NULL);
}

// The staging of each must outlive its request, although later ones would like to reuse it.
SCENARIO(freed_sends) {
  constexpr int kMessages = 6;
  std::vector<Array<int>> buffers;
  buffers.reserve(kMessages);
  for (int i = 0; i < kMessages; ++i)
    buffers.emplace_back(kLarge, std::vector{world_rank() == 0 ? i : -1});
  if (world_rank() == 0) {
    MPI_Request persistent = MPI_REQUEST_NULL;
    STAGED(MPI_Send_init, buffers[0].data(), kLarge, MPI_INT, 1, kTag, MPI_COMM_WORLD, &persistent);
    OK(MPI_Start(&persistent));
    free_request(persistent);
    for (int i = 1; i < kMessages; ++i) free_request(staged_send(buffers[i].data(), kLarge));
    tell(1);
    return hear_from(1);
  }
  hear_from(0);
  for (int i = 0; i < kMessages; ++i) {
    wait_for(staged_receive(buffers[i].data(), kLarge));
    buffers[i].expect({i});
  }
  tell(0);
}

SCENARIO(freed_before_a_disconnect) {
  const Array<int> buffer(kLarge, {world_rank() == 0 ? 5 : -1});
  MPI_Comm comm = MPI_COMM_NULL;
  OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank() == 0) {
    hear_from(1);
    STAGED(MPI_Isend, buffer.data(), kLarge, MPI_INT, 1, kTag, comm, &request);
  } else {
    STAGED(MPI_Irecv, buffer.data(), kLarge, MPI_INT, 0, kTag, comm, &request);
  }
  free_request(request);
  if (world_rank() == 1) tell(0);
  OK(MPI_Comm_disconnect(&comm));
  buffer.expect({5});
}

// Rank 0 sends synchronously, and then takes part in a call that shows rank 1 as much.
SCENARIO(freed_receives) {
  const auto signal = [](auto notice) {
    return [notice] { world_rank() == 0 ? send_values({}, 0) : notice(); };
  };
  const std::function<void()> revelations[] = {
      [] { OK(MPI_Barrier(MPI_COMM_WORLD)); }, [] { world_rank() == 0 ? tell(1) : hear_from(0); },
      [] {
        int value = 0;
        OK(MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD));
      },
      [] { world_copy(); },
      // As the Fortran 2008 bindings do.
      [] { OK(PMPI_Barrier(MPI_COMM_WORLD)); }, signal([] {
        MPI_Request request = MPI_REQUEST_NULL;
        OK(MPI_Irecv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request));
        wait_for(request);
      }),
      // The last, because its message stays.
      signal([] { OK(MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)); })};
  int value = 0;
  for (const auto& reveal : revelations) {
    const Array<int> buffer(2, {-1});
    ++value;
    if (world_rank() == 0) {
      hear_from(1);
      nap(20ms);  // until that rank is in the call under test
      OK(MPI_Ssend(&value, 1, MPI_INT, 1, kTag, MPI_COMM_WORLD));
    } else {
      free_request(staged_receive(buffer.data(), 2));
      tell(0);
    }
    reveal();
    if (world_rank() == 1) buffer.expect({value, -1}, text("revelation ", value));
  }
  if (world_rank() == 1) OK(MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

// One receive's message is sent only once its rank is in MPI_Finalize, and the other's never.
PROGRAM(freed_until_finalize) {
  OK(MPI_Init(nullptr, nullptr));
  use_own_gpu();
  const Array<int> buffer(kLarge, {world_rank()});
  const Array<int> unmatched(1, {-1});
  if (world_rank() == 0) {
    hear_from(1);
    nap(200ms);
    free_request(staged_send(buffer.data(), kLarge));
  } else {
    free_request(staged_receive(buffer.data(), kLarge));
    free_request(staged_receive(unmatched.data(), 1, kTag + 1));
    tell(0);
  }
  OK(MPI_Finalize());
  buffer.expect({0});
  unmatched.expect({-1});
}

SCENARIO(thousands_of_messages) {
  const int messages = rounds(2000, 20'000);
  const Array<int> send(messages, counting(messages, world_rank()));
  const Array<int> recv(messages);
  std::vector<MPI_Request> requests;
  requests.reserve(std::size_t{2} * messages);
  for (int i = 0; i < messages; ++i) requests.push_back(staged_receive(recv.data() + i, 1));

  // The MPI's own requests complete among them.
  MPI_Request barrier = MPI_REQUEST_NULL;
  OK(MPI_Ibarrier(MPI_COMM_WORLD, &barrier));
  wait_for(barrier);

  for (int i = 0; i < messages; ++i) requests.push_back(staged_send(send.data() + i, 1));
  OK(MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE));
  recv.expect(counting(messages, other_rank()));
}

// All threads begin at once on a communicator that the library has no state for.
THREADED_SCENARIO(threads_share_a_communicator) {
  constexpr int kThreads = 4;
  constexpr int kCount = 100;
  const Comm alone = world_part(world_rank());
  const Comm comm(MPI_Intercomm_create, static_cast<MPI_Comm>(alone), 0, MPI_COMM_WORLD,
                  other_rank(), kTag);
  const auto converse = [&](int tag) {
    use_own_gpu();
    Array<int> send(kCount);
    const Array<int> recv(kCount);
    for (int round = 0; round < rounds(20, 1000); ++round) {
      send.store({round + tag + world_rank()});
      MPI_Request requests[2];
      STAGED(MPI_Irecv, recv.data(), kCount, MPI_INT, 0, tag, comm, requests);
      STAGED(MPI_Isend, send.data(), kCount, MPI_INT, 0, tag, comm, requests + 1);
      OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
      recv.expect({round + tag + other_rank()});
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int tag = 0; tag < kThreads; ++tag) threads.emplace_back(converse, 1000 * tag);
}

SCENARIO(messages_follow_the_stream) {
  constexpr int kCount = 600;
  const gputest::TestKernels kernels;
  const Array<int> buffer(kCount, {-1});
  const Array<int> seen(kCount);
  const Array<unsigned> flag(1, {0}, {Memory::pinned});
  // The first call may allocate, which waits for a held stream.
  STAGED(MPI_Sendrecv_replace, buffer.data(), kCount, MPI_INT, other_rank(), kTag, other_rank(),
         kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  OK(cudaDeviceSynchronize());
  if (world_rank() == 0) {
    kernels.fill(buffer.data(), kCount, 5, nullptr, 50ms);
    STAGED(MPI_Ssend, buffer.data(), kCount, MPI_INT, 1, kTag, MPI_COMM_WORLD);
    return tell(1);
  }
  kernels.hold(flag.data());
  kernels.copy(seen.data(), buffer.data(), kCount * sizeof(int));
  MPI_Request request = staged_receive(buffer.data(), kCount);
  hear_from(0);
  int done = 0;
  for (int i = 0; i < 20 && done == 0; ++i) OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  CHECK_EQUAL(done, 0);
  std::atomic_ref(*flag.data()).store(1);
  wait_for(request);
  buffer.expect({5});
  seen.expect({-1}, "what the earlier kernel read");
}

}  // namespace
}  // namespace mpitest
