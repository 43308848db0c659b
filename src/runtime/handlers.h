// What the wrappers call. Each handler is given the MPI's own function and the call's arguments.
#pragma once

#include <mpi.h>

#include <atomic>
#include <tuple>

namespace pmpiaccel::runtime {

// Set when the library has nothing to do: it is off, the job has no GPU driver, or it has ended.
extern std::atomic<bool> passing_through;

int after_init(int code);
int after_new_communicator(MPI_Comm comm);

template <class... Arguments>
int init(int (*next)(Arguments...), Arguments... arguments) {
  return after_init(next(arguments...));
}

// For the constructors, whose last argument is the new communicator.
template <class... Arguments>
int new_communicator(int (*next)(Arguments...), Arguments... arguments) {
  const int code = next(arguments...);
  if (code != MPI_SUCCESS) return code;
  return after_new_communicator(*std::get<sizeof...(Arguments) - 1>(std::tie(arguments...)));
}

template <class Count>
int allreduce(int (*next)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm),
              const void* send, void* recv, Count count, MPI_Datatype type, MPI_Op op,
              MPI_Comm comm);

template <class Count>
int iallreduce(int (*next)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*),
               const void* send, void* recv, Count count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm, MPI_Request* request);

template <class Count, class Displacement>
int alltoallv(int (*next)(const void*, const Count*, const Displacement*, MPI_Datatype, void*,
                          const Count*, const Displacement*, MPI_Datatype, MPI_Comm),
              const void* send, const Count* send_counts, const Displacement* send_displacements,
              MPI_Datatype send_type, void* recv, const Count* recv_counts,
              const Displacement* recv_displacements, MPI_Datatype recv_type, MPI_Comm comm);

int wait(decltype(&PMPI_Wait) next, MPI_Request* request, MPI_Status* status);
int test(decltype(&PMPI_Test) next, MPI_Request* request, int* flag, MPI_Status* status);
int wait_all(decltype(&PMPI_Waitall) next, int count, MPI_Request* requests, MPI_Status* statuses);
int test_all(decltype(&PMPI_Testall) next, int count, MPI_Request* requests, int* flag,
             MPI_Status* statuses);
int wait_any(decltype(&PMPI_Waitany) next, int count, MPI_Request* requests, int* index,
             MPI_Status* status);
int test_any(decltype(&PMPI_Testany) next, int count, MPI_Request* requests, int* index, int* flag,
             MPI_Status* status);
int wait_some(decltype(&PMPI_Waitsome) next, int count, MPI_Request* requests, int* done,
              int* indices, MPI_Status* statuses);
int test_some(decltype(&PMPI_Testsome) next, int count, MPI_Request* requests, int* done,
              int* indices, MPI_Status* statuses);
int get_status(decltype(&PMPI_Request_get_status) next, MPI_Request request, int* flag,
               MPI_Status* status);
// MPI_Request_free and MPI_Cancel, which the standard forbids on a nonblocking collective.
int drop_request(int (*next)(MPI_Request*), MPI_Request* request);

}  // namespace pmpiaccel::runtime
