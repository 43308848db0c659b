#pragma once

#include <mpi.h>

#include "plan/layout.h"

namespace pmpiaccel::runtime {

// Works out the layout of any valid datatype from how it was built.
plan::Layout flatten(MPI_Datatype type);

// The named type that a type from MPI_Type_create_f90_* stands for; otherwise MPI_DATATYPE_NULL.
MPI_Datatype fortran_equivalent(MPI_Datatype type, MPI_Count size);

}  // namespace pmpiaccel::runtime
