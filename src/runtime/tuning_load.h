// Gives all ranks the table that PMPIACCEL_TUNING names.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>

#include "plan/tuning.h"

namespace pmpiaccel::runtime {

// Collective. Only rank 0's `path` counts, and only rank 0 opens the file. A mistake
// in it gets one message, and leaves all ranks with nothing.
std::optional<plan::Tuning> load_tuning(const std::string& path, MPI_Comm world);

}  // namespace pmpiaccel::runtime
