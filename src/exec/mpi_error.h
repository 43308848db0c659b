#pragma once

#include <mpi.h>

#include <exception>

namespace pmpiaccel::exec {

// An MPI call of ours failed. The MPI has called the error handler already.
struct MpiError : std::exception {
  explicit MpiError(int error_code) : code(error_code) {}
  const char* what() const noexcept override { return "an MPI call failed"; }

  int code;
};

inline void check_mpi(int code) {
  if (code != MPI_SUCCESS) throw MpiError(code);
}

}  // namespace pmpiaccel::exec
