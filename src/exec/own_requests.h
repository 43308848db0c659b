// The MPI's functions for asking about the library's own requests and messages. Their PMPI_ names
// are wrapped, and the wrappers do work that is only for the application's calls.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

namespace pmpiaccel::exec {

template <class Function>
Function* after_this_library(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

inline int test_own(MPI_Request* request, int* complete, MPI_Status* status = MPI_STATUS_IGNORE) {
  static const auto next = after_this_library(&PMPI_Test, "PMPI_Test");
  return next(request, complete, status);
}

inline int look_at_own(MPI_Request request, int* complete) {
  static const auto next = after_this_library(&PMPI_Request_get_status, "PMPI_Request_get_status");
  return next(request, complete, MPI_STATUS_IGNORE);
}

inline int probe_for_any_own(MPI_Comm comm, int* found, MPI_Status* status) {
  static const auto next = after_this_library(&PMPI_Iprobe, "PMPI_Iprobe");
  return next(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, found, status);
}

inline int probe_own(int tag, MPI_Comm comm, int* found, MPI_Message* message, MPI_Status* status) {
  static const auto next = after_this_library(&PMPI_Improbe, "PMPI_Improbe");
  return next(MPI_ANY_SOURCE, tag, comm, found, message, status);
}

}  // namespace pmpiaccel::exec
