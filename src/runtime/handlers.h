// What the wrappers call. Each handler is given the MPI's own function and the call's arguments.
#pragma once

#include <mpi.h>

#include <atomic>
#include <tuple>

#include "exec/own_requests.h"
#include "exec/portable_mpi.h"
#include "runtime/collective_handlers.h"
#include "runtime/guard.h"
#include "runtime/local_handlers.h"
#include "runtime/message_handlers.h"
#include "runtime/shortcut.h"

namespace pmpiaccel::runtime {

// Set when the library has nothing to do: it is off, the job has no GPU driver, or it has ended.
extern std::atomic<bool> passing_through;

int after_new_communicator(MPI_Comm comm);

int init(decltype(&PMPI_Init) next, int* argc, char*** argv);
int init_thread(decltype(&PMPI_Init_thread) next, int* argc, char*** argv, int required,
                int* provided);
int finalize(decltype(&PMPI_Finalize) next);
int session_init(decltype(&PMPI_Session_init) next, MPI_Info info, MPI_Errhandler handler,
                 MPI_Session* session);
int session_finalize(decltype(&PMPI_Session_finalize) next, MPI_Session* session);

// For the constructors, whose last argument is the new communicator.
template <class... Arguments>
int new_communicator(int (*next)(Arguments...), Arguments... arguments) {
  const int code = next(arguments...);
  if (code != MPI_SUCCESS) return code;
  return after_new_communicator(*std::get<sizeof...(Arguments) - 1>(std::tie(arguments...)));
}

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

// Advances our requests, and gives `ask` handles that the MPI knows the state of.
int with_polled(int count, const MPI_Request* requests, FunctionRef<int(MPI_Request*)> ask);

// A failure of ours shows only in the call that completes the request.
template <class Next, class... Rest>
int get_statuses(Next next, int count, const MPI_Request* requests, Rest... rest) {
  return with_polled(count, requests,
                     [&](MPI_Request* handles) { return next(count, handles, rest...); });
}

int start(decltype(&PMPI_Start) next, MPI_Request* request);
int start_all(decltype(&PMPI_Startall) next, int count, MPI_Request* requests);
int cancel(decltype(&PMPI_Cancel) next, MPI_Request* request);
int disconnect(decltype(&PMPI_Comm_disconnect) next, MPI_Comm* comm);
int free_request(decltype(&PMPI_Request_free) next, MPI_Request* request);

}  // namespace pmpiaccel::runtime
