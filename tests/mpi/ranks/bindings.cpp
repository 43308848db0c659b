// Programs that reach the MPI in other ways than MPI_Init from C.
#include <dlfcn.h>

#include "ranks/buffer.h"

namespace mpitest {
namespace {

class Session {
 public:
  Session() {
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session_));
    MPI_Group group = MPI_GROUP_NULL;
    OK(MPI_Group_from_session_pset(session_, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "bindings", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm_));
    OK(MPI_Group_free(&group));
  }
  Session(const Session&) = delete;
  ~Session() {
    OK(MPI_Comm_free(&comm_));
    OK(MPI_Session_finalize(&session_));
  }

  // Each way in which the library might be tempted to use MPI_COMM_SELF or MPI_COMM_WORLD.
  void try_calls() const {
    use_own_gpu();
    reduce();
    use_gaps();
    swap_messages();
  }

 private:
  void reduce() const {
    const unsigned own = world_rank() + 1;
    const unsigned total = rank_total();
    const Array<unsigned> send(3, {own});
    Array<unsigned> recv(3);
    OK(MPI_Allreduce(send.data(), recv.data(), 3, MPI_UNSIGNED, MPI_SUM, comm_));
    recv.expect({total});
#ifndef OPEN_MPI  // whose own crashes without MPI_Init, in 5.0
    OK(MPI_Reduce_local(send.data(), recv.data(), 3, MPI_UNSIGNED, MPI_SUM));
    recv.expect({total + own});
#endif

    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Iallreduce(send.data(), recv.data(), 3, MPI_UNSIGNED, MPI_MIN, comm_, &request));
    wait_for(request);
    recv.expect({1});
    OK(MPI_Allreduce_init(send.data(), recv.data(), 3, MPI_UNSIGNED, MPI_SUM, comm_, MPI_INFO_NULL,
                          &request));
    OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&request));
    recv.expect({total});
  }

  // For two ranks.
  void use_gaps() const {
    MPI_Datatype ends = MPI_DATATYPE_NULL;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &ends));
    OK(MPI_Type_commit(&ends));
    const int rank = world_rank();
    const Array<int> row(3, {rank});
    OK(MPI_Bcast(row.data(), 1, ends, 1, comm_));
    row.expect({1, rank, 1});

    const Array<int> rows(6, {rank});
    const std::array counts{1, 1};
    const std::array<int, 2> places{0, 3 * sizeof(int)};
    const std::array types{ends, ends};
    OK(MPI_Alltoallw(MPI_IN_PLACE, counts.data(), places.data(), types.data(), rows.data(),
                     counts.data(), places.data(), types.data(), comm_));
    rows.expect({0, rank, 0, 1, rank, 1});

    const Array<int> packed(2);
    int position = 0;
    OK(MPI_Pack(row.data(), 1, ends, packed.data(), 2 * sizeof(int), &position, comm_));
    packed.expect({1, 1});
    OK(MPI_Type_free(&ends));
  }

  // For two ranks. A matched receive has no communicator of its own.
  void swap_messages() const {
    const int peer = 1 - world_rank();
    const Array<int> send(3, {world_rank()});
    for (const bool blocking : {true, false}) {
      const Array<int> recv(3);
      std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
      MPI_Message message = MPI_MESSAGE_NULL;
      OK(MPI_Isend(send.data(), 3, MPI_INT, peer, 0, comm_, requests.data()));
      OK(MPI_Mprobe(peer, 0, comm_, &message, MPI_STATUS_IGNORE));
      OK(blocking ? MPI_Mrecv(recv.data(), 3, MPI_INT, &message, MPI_STATUS_IGNORE)
                  : MPI_Imrecv(recv.data(), 3, MPI_INT, &message, &requests[1]));
      for (MPI_Request request : requests) wait_for(request);
      recv.expect({peer});
    }
  }

  MPI_Session session_ = MPI_SESSION_NULL;
  MPI_Comm comm_ = MPI_COMM_NULL;
};

}  // namespace

PROGRAM(only_a_session) { Session().try_calls(); }

PROGRAM(sessions_in_turn) {
  Session().try_calls();
  Session().try_calls();
}

PROGRAM(session_around_the_world) {
  const Session session;
  session.try_calls();
  OK(MPI_Init(nullptr, nullptr));
  const Array<int> sum(1, {world_rank() + 1});
  allreduce(Data::plain, MPI_IN_PLACE, sum.data(), 1, MPI_INT, MPI_SUM);
  sum.expect({rank_total()});
  OK(MPI_Finalize());
  session.try_calls();
}

// As Python loads a module.
PROGRAM(loads_before_init) {
  CHECK(dlopen(argument().c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr, dlerror());
  OK(MPI_Init(nullptr, nullptr));
  OK(MPI_Finalize());
}

// Open MPI gets the library's operation for this sum, and calls it with the program's handle.
SCENARIO(short_fortran_integers) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  OK(MPI_Type_create_f90_integer(4, &type));
  const Array<std::int16_t> sum(3, {static_cast<std::int16_t>(world_rank() + 1)}, {Memory::host});
  allreduce(Data::host, MPI_IN_PLACE, sum.data(), 3, type, MPI_SUM);
  sum.expect({static_cast<std::int16_t>(rank_total())});
}

// The calls of shared_with_c in programs/fortran.F90.
SCENARIO(beside_fortran) {
  constexpr int kCount = 12;
  for (const Memory memory : {Memory::host, Memory::device}) {
    const Array<int> sum(kCount, {world_rank()}, {memory});
    OK(MPI_Allreduce(MPI_IN_PLACE, sum.data(), kCount, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD));
    sum.expect({rank_total() - world_size()});
  }
  const Comm copy = world_copy();
  const Array<int> send(kCount, {world_rank() + 1});
  const Array<int> recv(kCount);
  wait_for(iallreduce(Data::plain, send.data(), recv.data(), kCount, MPI_INTEGER, MPI_SUM, copy));
  recv.expect({rank_total()});
}

}  // namespace mpitest
