// Ranks that come late, or never, under PMPIACCEL_TIMEOUT=1. The last rank is the late one.
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "ranks/calls.h"
#include "ranks/completion.h"
#include "ranks/processes.h"
#include "test_kernels.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

bool is_late() { return world_rank() == world_size() - 1; }

Comm named_copy() {
  Comm comm = world_copy();
  OK(MPI_Comm_set_name(comm, "the \"rows\""));
  return comm;
}

template <class AnyCall>
void expect_failure(AnyCall&& call, ErrorLog& errors) {
  CHECK_EQUAL(outcome_of(call), MPI_ERR_OTHER);
  errors.expect(1, MPI_ERR_OTHER);
}

// Nothing is left running, and no later call on the GPU may match an earlier one of a peer's.
void expect_halt(MPI_Comm comm, ErrorLog& errors) {
  OK(cudaDeviceSynchronize());
  OK(MPI_Barrier(MPI_COMM_WORLD));
  expect_failure(Reduction(3, {.comm = comm}), errors);
  expect_failure(Exchange(even(3), {.form = Form::nonblocking, .comm = comm}), errors);
  Reduction(3, all_in(Memory::host)).run();
  Exchange(even(3), all_in(Memory::host)).run();
}

// The argument is the number of a Form.
SCENARIO(a_rank_comes_too_late) {
  const Comm comm = named_copy();
  ErrorLog errors({comm});
  Reduction call(kLargeInts, {.form = static_cast<Form>(std::stoi(argument())), .comm = comm});
  OK(cudaDeviceSynchronize());
  if (is_late()) OK(MPI_Barrier(MPI_COMM_WORLD));
  expect_failure(call, errors);
  if (!is_late()) OK(MPI_Barrier(MPI_COMM_WORLD));
  call.expect_untouched();
  expect_halt(comm, errors);
}

SCENARIO(a_stream_never_ends) {
  const Comm comm = named_copy();
  ErrorLog errors({comm});
  const gputest::TestKernels kernels;
  const Array<unsigned> released(1, {0}, {Memory::pinned});
  Reduction call(3, {.comm = comm});
  OK(cudaDeviceSynchronize());
  OK(MPI_Barrier(comm));
  if (is_late()) kernels.hold(released.data());
  expect_failure(call, errors);
  std::atomic_ref(*released.data()) = 1;
  expect_halt(comm, errors);
}

// For two ranks. The late one has voted, so its peer's kernel is running.
SCENARIO(a_rank_freezes_after_its_vote) {
  const Comm comm = named_copy();
  ErrorLog errors({comm});
  const Setup setup{.form = Form::nonblocking, .comm = comm};
  for (int warm_ups = 0; warm_ups < 2; ++warm_ups) Reduction(5000, setup).run();
  Reduction call(5000, setup);
  OK(cudaDeviceSynchronize());
  int frozen = getpid();
  OK(MPI_Bcast(&frozen, 1, MPI_INT, 1, comm));
  if (is_late()) {
    OK(call.attempt());
    std::raise(SIGSTOP);
    CHECK_EQUAL(class_of(MPI_Wait(&call.request, MPI_STATUS_IGNORE)), MPI_ERR_OTHER);
    errors.expect(1, MPI_ERR_OTHER);
  } else {
    while (!is_stopped(frozen)) nap(1ms);
    expect_failure(call, errors);
    OK(cudaDeviceSynchronize());
    OK(kill(frozen, SIGCONT));
  }
  expect_halt(comm, errors);
}

// The argument is the call, which the late rank never makes.
SCENARIO(a_rank_never_comes) {
  const Array<int> values(4, {1});
  MPI_Request request = MPI_REQUEST_NULL;
  if (is_late()) {
    hear_from(0);
  } else if (argument() == "MPI_Allreduce") {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  } else {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

// Neither a host call nor the program's own time before a Wait counts.
SCENARIO(slow_but_in_time) {
  if (is_late()) nap(1500ms);
  Reduction(3, all_in(Memory::host)).run();
  Reduction call(3, {.form = Form::nonblocking});
  call.start();
  nap(6500ms);
  call.finish();
}

}  // namespace
}  // namespace mpitest
