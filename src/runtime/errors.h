#pragma once

#include <mpi.h>

#include <exception>

namespace pmpiaccel::runtime {

// The one place where exceptions become MPI errors: says what happened, calls the communicator's
// handler unless the MPI has, and returns the code.
int raise(const char* call, MPI_Comm comm, const std::exception_ptr& error) noexcept;

// Calls the handler, and returns the code.
int raise(MPI_Comm comm, int code) noexcept;

template <class Body>
int guarded(const char* call, MPI_Comm comm, Body body) noexcept {
  try {
    return body();
  } catch (...) {
    return raise(call, comm, std::current_exception());
  }
}

}  // namespace pmpiaccel::runtime
