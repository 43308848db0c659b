#pragma once

#include <mpi.h>

#include "plan/layout.h"

namespace pmpiaccel::runtime {

// Works out the layout of any valid datatype from how it was built.
plan::Layout flatten(MPI_Datatype type);

}  // namespace pmpiaccel::runtime
