// Mistakes that PMPIACCEL_VERIFY finds. Rank 1 makes them.
#include "ranks/calls.h"
#include "ranks/completion.h"

namespace mpitest {
namespace {

bool errs() { return world_rank() == 1; }

// On a communicator of its own, which a failed nonblocking call leaves out of step. Those are never
// freed, as the MPI may still be at work on them.
template <class Make>
void expect_error(Make make, bool on_this_rank = true) {
  MPI_Comm comm = MPI_COMM_NULL;
  OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  ErrorLog errors({comm});
  MPI_Request request = MPI_REQUEST_NULL;
  CHECK_EQUAL(outcome_of(make(comm, request), request), on_this_rank ? MPI_ERR_OTHER : MPI_SUCCESS);
  errors.expect(on_this_rank ? 1 : 0, MPI_ERR_OTHER);
}

SCENARIO(ranks_disagree) {
  const Array<int> send(64, {1});
  const Array<int> recv(64);
  const auto reduce = [&](int count, MPI_Datatype type, MPI_Op op) {
    expect_error([&](MPI_Comm comm, MPI_Request&) {
      return MPI_Allreduce(send.data(), recv.data(), count, type, op, comm);
    });
  };
  reduce(errs() ? 5 : 4, MPI_INT, MPI_SUM);
  reduce(errs() ? 0 : 4, MPI_INT, MPI_SUM);
  reduce(4, errs() ? MPI_FLOAT : MPI_INT, MPI_SUM);
  reduce(4, MPI_INT, errs() ? MPI_MAX : MPI_SUM);
  expect_error([&](MPI_Comm comm, MPI_Request&) {
    return MPI_Bcast(recv.data(), 4, MPI_INT, errs() ? 1 : 0, comm);
  });
  expect_error([&](MPI_Comm comm, MPI_Request&) {
    return MPI_Allgather(send.data(), errs() ? 3 : 4, MPI_INT, recv.data(), 4, MPI_INT, comm);
  });
  expect_error([&](MPI_Comm comm, MPI_Request&) {
    int on_host = 0;
    return errs() ? MPI_Scan(MPI_IN_PLACE, &on_host, 1, MPI_INT, MPI_SUM, comm)
                  : MPI_Allreduce(send.data(), recv.data(), 1, MPI_INT, MPI_SUM, comm);
  });
  recv.expect({});
  expect_error(
      [&](MPI_Comm comm, MPI_Request&) {
        return MPI_Bcast(recv.data(), 4, errs() ? MPI_FLOAT : MPI_INT, 0, comm);
      },
      errs());
  expect_error([&](MPI_Comm comm, MPI_Request& request) {
    return MPI_Iallreduce(send.data(), recv.data(), 4, MPI_INT, errs() ? MPI_BOR : MPI_BAND, comm,
                          &request);
  });
  try_each_call();
}

SCENARIO(buffers_overrun) {
  void* small = nullptr;
  OK(cudaMalloc(&small, 1024));
  const Array<int> large(1024, {1});
  expect_error([&](MPI_Comm comm, MPI_Request&) {
    return MPI_Allreduce(large.data(), errs() ? small : large.data() + 512, 257, MPI_INT, MPI_SUM,
                         comm);
  });
  large.expect({1});
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  OK(MPI_Type_vector(65, 1, 4, MPI_INT, &strided));
  OK(MPI_Type_commit(&strided));
  expect_error([&](MPI_Comm comm, MPI_Request&) {
    return MPI_Send(small, 1, strided, world_rank(), 0, comm);
  });
  OK(MPI_Type_free(&strided));
  allreduce(Data::plain, MPI_IN_PLACE, small, 256, MPI_INT, MPI_SUM);
  OK(cudaFree(small));
}

// For two ranks. Rank 1 changes its input while its call is pending.
SCENARIO(input_changes_too_early) {
  Array<float> send(8);
  const Array<float> recv(8);
  const auto spoil = [&](auto start, bool noticed_here) {
    send.store({1000});
    expect_error(
        [&](MPI_Comm comm, MPI_Request& request) {
          if (!errs()) hear_from(1);
          const int code = start(comm, &request);
          if (!errs()) return code;
          send.store({1000, 1000, 1000.0625F, 1000});
          OK(cudaDeviceSynchronize());
          tell(0);
          return code;
        },
        noticed_here);
  };
  spoil(
      [&](auto... last) {
        return MPI_Iallreduce(send.data(), recv.data(), 8, MPI_FLOAT, MPI_SUM, last...);
      },
      true);
  spoil(
      [&](auto... last) {
        return MPI_Igather(send.data(), 4, MPI_FLOAT, recv.data(), 4, MPI_FLOAT, 0, last...);
      },
      !errs());
}

}  // namespace
}  // namespace mpitest
