#pragma once

#include <string>

namespace pmpiaccel::runtime {

// Ends the process, with a message that names both, if it has loaded another MPI than the one that
// the library links. Touches no handle: those of two MPIs don't even have the same size.
void insist_on_one_mpi();

struct LoadedMpi {
  std::string version;
  std::string file;
};
// The one that this library uses.
LoadedMpi own_mpi();

}  // namespace pmpiaccel::runtime
