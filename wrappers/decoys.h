// Open MPI's Fortran bindings take each collective's request for one of that MPI's own, and write
// into it, past the end of one of ours. So they get a decoy, whose Fortran handle is the real
// one's.
#pragma once

#include <mpi.h>

#include <array>
#include <tuple>

namespace pmpiaccel {

// The bindings allocate these for an Alltoallw, and leave them to the request to free.
using TypeArrays = std::array<const MPI_Datatype*, 2>;

// Does nothing to a request of the MPI's.
void swap_for_decoy(MPI_Request& request, TypeArrays arrays);
// Of the decoy that this thread got last; any other request is itself.
MPI_Request real_request(MPI_Request request);

// After a call with these arguments has succeeded.
template <class... Arguments>
void give_decoy(Arguments... arguments) {
  const auto last = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
  if constexpr (std::is_same_v<decltype(last), MPI_Request* const>) {
    TypeArrays arrays{};
    const auto note = [&](auto argument) {
      if constexpr (std::is_same_v<decltype(argument), const MPI_Datatype*>) {
        arrays = {argument, arrays[0]};
      }
    };
    (note(arguments), ...);
    swap_for_decoy(*last, arrays);
  }
}

}  // namespace pmpiaccel
