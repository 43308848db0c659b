// The handler of the calls that the library doesn't serve. It keeps device memory from an MPI that
// would crash on it. A row says, by the arguments' places, where errors go and where buffers are.
#pragma once

#include <tuple>

#include "runtime/description.h"
#include "runtime/errors.h"

namespace pmpiaccel::runtime {

// The class of the error for this buffer, which has been logged; or MPI_SUCCESS.
int check_buffer(const char* call, bool one_sided, const Side& buffer) noexcept;

template <auto* CallHandler, std::size_t Handle, bool OneSided = false>
struct ErrorsTo {
  static constexpr bool one_sided = OneSided;
  static void raise(const auto& arguments, int code) {
    CallHandler(std::get<Handle>(arguments), code);
  }
};
template <std::size_t Handle>
using ToWindow = ErrorsTo<&PMPI_Win_call_errhandler, Handle, true>;
template <std::size_t Handle, bool OneSided = false>
using ToComm = ErrorsTo<&PMPI_Comm_call_errhandler, Handle, OneSided>;
using ToFile = ErrorsTo<&PMPI_File_call_errhandler, 0>;
struct ToSelf {
  static constexpr bool one_sided = false;
  static void raise(const auto& /*arguments*/, int code) { runtime::raise(MPI_COMM_SELF, code); }
};

// A buffer, and a count that its datatype follows.
template <std::size_t Buffer, std::size_t Count = Buffer + 1>
struct Elements {
  static Side in(const auto& arguments) {
    return one(std::get<Buffer>(arguments), std::get<Count>(arguments),
               std::get<Count + 1>(arguments));
  }
  static void leave_out(const auto& arguments) {
    std::get<Buffer>(arguments) = nullptr;
    std::get<Count>(arguments) = 0;
  }
};
// A buffer that its size follows.
template <std::size_t Buffer>
struct Bytes : Elements<Buffer> {
  static Side in(const auto& arguments) {
    return one(std::get<Buffer>(arguments), std::get<Buffer + 1>(arguments), MPI_BYTE);
  }
};
template <std::size_t Buffer>
struct Address {
  static Side in(const auto& arguments) { return one(std::get<Buffer>(arguments), 1, MPI_BYTE); }
};

// An origin buffer, which the MPI ignores if the operation is MPI_NO_OP.
template <class Origin, std::size_t Op>
struct UnlessNoOp {
  static Side in(const auto& arguments) {
    return std::get<Op>(arguments) == MPI_NO_OP ? Side{} : Origin::in(arguments);
  }
};

// The application won't wait for the request of a call that has failed, but peers need it to end.
inline void finish_if_request(MPI_Request* request) { PMPI_Wait(request, MPI_STATUS_IGNORE); }
template <class Other>
void finish_if_request(Other /*argument*/) {}

// A rank that is refused in a collective call takes part with no data, so that its peers go on.
template <bool Collective, class Errors, class... Used>
struct Guard {
  template <class Next, class... Arguments>
  int operator()(Next next, Arguments... arguments) const {
    const auto all = std::tie(arguments...);
    for (const Side& buffer : {Used::in(all)...}) {
      const int code = check_buffer(next.name, Errors::one_sided, buffer);
      if (code == MPI_SUCCESS) continue;
      Errors::raise(all, code);
      if constexpr (Collective) {
        (Used::leave_out(all), ...);
        // In MPICH, a window's handle has the type of a request's.
        if (next(arguments...) == MPI_SUCCESS && !Errors::one_sided)
          (finish_if_request(arguments), ...);
      }
      return code;
    }
    return next(arguments...);
  }
};
template <class Errors, class... Used>
constexpr Guard<false, Errors, Used...> guard;
template <class Errors, class... Used>
constexpr Guard<true, Errors, Used...> guard_all;

}  // namespace pmpiaccel::runtime
