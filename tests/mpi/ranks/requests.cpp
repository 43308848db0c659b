// Nonblocking reductions among the MPI's own requests.
#include <deque>

#include "ranks/calls.h"
#include "ranks/completion.h"

namespace mpitest {
namespace {

const Setup kNonblocking{.form = Form::nonblocking};

Setup nonblocking(int seed, Memory memory = Memory::device) {
  return all_in(memory, {.form = Form::nonblocking, .seed = seed});
}

// Three reductions on different routes, and a message round the ranks.
void complete_a_mixture(Completer completer, int seed) {
  std::deque<Reduction> reductions;
  reductions.emplace_back(100, nonblocking(seed));
  reductions.emplace_back(kLargeInts, nonblocking(seed));
  reductions.emplace_back(50, nonblocking(seed, Memory::host));
  // One that every rank stages into the MPI's own call.
  const Array<long double> staged(1, {1.0L});

  const int previous = (world_rank() + world_size() - 1) % world_size();
  const int sent = world_rank() + seed;
  int received = -1;
  std::vector requests(8, MPI_REQUEST_NULL);
  OK(MPI_Irecv(&received, 1, MPI_INT, previous, seed, MPI_COMM_WORLD, &requests[1]));
  for (int i = 0; i < 3; ++i) {
    reductions[i].start();
    std::swap(requests[2 * i], reductions[i].request);
  }
  requests[5] =
      iallreduce(Data::irregular, MPI_IN_PLACE, staged.data(), 1, MPI_LONG_DOUBLE, MPI_SUM);
  OK(MPI_Ibarrier(MPI_COMM_WORLD, &requests[6]));
  OK(MPI_Issend(&sent, 1, MPI_INT, (world_rank() + 1) % world_size(), seed, MPI_COMM_WORLD,
                &requests[7]));

  const Completed completed = complete(completer, requests);
  CHECK_EQUAL(completed.failed_calls, 0);
  CHECK_EQUAL(received, previous + seed);
  CHECK_EQUAL(completed.statuses[1].MPI_SOURCE, previous);
  CHECK_EQUAL(completed.statuses[1].MPI_TAG, seed);
  int cancelled = 1;
  OK(MPI_Test_cancelled(completed.statuses.data(), &cancelled));
  CHECK_EQUAL(cancelled, 0);
  for (const Reduction& reduction : reductions) reduction.expect_result();
  CHECK_EQUAL(staged.load()[0], world_size());
}

// The first rank starts all its calls before the others start any.
void run_ahead(std::deque<Reduction>& reductions) {
  if (world_rank() != 0) hear_from(0);
  for (Reduction& reduction : reductions) reduction.start();
  rank_0_tells_all();
  for (Reduction& reduction : reductions) reduction.finish();
}

}  // namespace

SCENARIO(each_way_to_complete) {
  int seed = 0;
  for (const Completer completer : all_completers()) complete_a_mixture(completer, ++seed);
}

// Rank 1 starts its reduction only when rank 0 has seen that its own is still open.
SCENARIO(tests_of_an_open_request) {
  Reduction reduction(10, kNonblocking);
  if (world_rank() == 1) {
    tell(0);
    hear_from(0);
    return reduction.run();
  }
  reduction.start();
  std::array requests{reduction.request, MPI_REQUEST_NULL};
  std::array indices{-1, -1};
  int done = 1;
  const auto still_open = [&](int code) {
    CHECK(code == MPI_SUCCESS && done == 0 && requests[0] == reduction.request);
    done = 1;
  };
  still_open(MPI_Test(requests.data(), &done, MPI_STATUS_IGNORE));
  still_open(MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE));
  still_open(MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE));
  still_open(MPI_Testany(2, requests.data(), indices.data(), &done, MPI_STATUS_IGNORE));
  still_open(MPI_Testsome(2, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE));

  // The MPI's own request beside it must not be held up.
  OK(MPI_Irecv(nullptr, 0, MPI_BYTE, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]));
  OK(MPI_Waitany(2, requests.data(), indices.data(), MPI_STATUS_IGNORE));
  CHECK_EQUAL(indices[0], 1);
  OK(MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[1]));
  OK(MPI_Send(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF));
  OK(MPI_Waitsome(2, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE));
  CHECK(done == 1 && indices[0] == 1);
  tell(1);
  reduction.finish();
}

// The result is whole once MPI_Request_get_status says so, with no Wait.
SCENARIO(result_before_the_wait) {
  for (const std::int64_t count : {std::int64_t{5}, kLargeInts}) {
    Reduction reduction(count, kNonblocking);
    reduction.start();
    for (int done = 0; done == 0;) {
      OK(MPI_Request_get_status(reduction.request, &done, MPI_STATUS_IGNORE));
    }
    reduction.expect_result();
    reduction.finish();
  }
}

SCENARIO(many_pending) {
  for (const Way way : {Way::wait, Way::waitall, Way::waitany, Way::testsome}) {
    std::deque<Reduction> reductions;
    std::vector<MPI_Request> requests;
    for (int i = 0; i < rounds(64, 1000); ++i) {
      reductions.emplace_back(i % 32 == 5 ? kLargeInts : 1 + i * 13, nonblocking(i));
    }
    for (Reduction& reduction : reductions) {
      reduction.start();
      requests.push_back(reduction.request);
    }
    // A blocking call may overtake them.
    Reduction(7).run();
    CHECK_EQUAL(complete({way, false}, requests).failed_calls, 0);
    for (const Reduction& reduction : reductions) reduction.expect_result();
  }
}

// Each call is on host memory or on device memory, on all ranks alike.
SCENARIO(alternating_far_ahead) {
  std::deque<Reduction> reductions;
  for (int i = 0; i < rounds(400, 4000); ++i) {
    Setup setup = nonblocking(i, i % 2 == 0 ? Memory::host : Memory::device);
    setup.in_place = i % 3 == 0;
    // The library remembers only so many switches, and past those it keeps host calls too.
    if (i % 2 == 0 && i > 32) setup.data = Data::host_racing;
    reductions.emplace_back(1 + i % 50, setup, MPI_UNSIGNED, i % 5 == 0 ? Op::min : Op::sum);
  }
  run_ahead(reductions);
  // Once all have caught up, host calls are the MPI's again.
  OK(MPI_Barrier(MPI_COMM_WORLD));
  Reduction(3, nonblocking(0, Memory::host)).run();
}

// In each call, the first rank's kind of memory is the opposite of the others'.
SCENARIO(opposite_kinds_far_ahead) {
  std::deque<Reduction> reductions;
  for (int i = 0; i < rounds(300, 4000); ++i) {
    const bool on_host = (i % 2 == 0) == (world_rank() == 0);
    Setup setup = nonblocking(i, on_host ? Memory::host : Memory::device);
    setup.data = on_host ? Data::host_racing : Data::mixed;
    reductions.emplace_back(1 + i % 50, setup);
  }
  run_ahead(reductions);
}

// The standard forbids both on a collective's request.
SCENARIO(free_and_cancel_are_refused) {
  Reduction reduction(10, kNonblocking);
  ErrorLog errors({MPI_COMM_WORLD});
  reduction.start();
  for (const auto drop : {MPI_Request_free, MPI_Cancel}) {
    CHECK_EQUAL(class_of(drop(&reduction.request)), MPI_ERR_REQUEST);
    errors.expect(1, MPI_ERR_REQUEST);
  }
  reduction.finish();
}

}  // namespace mpitest
