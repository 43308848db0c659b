// From a call's arguments to the MPI's own call, or to an operation.
#pragma once

#include "runtime/description.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {

// Runs a blocking call to its end, starts a nonblocking one, or makes a persistent one. `forward`
// makes the MPI's own call with what it is handed, and is not used once this has returned.
int serve(const Description& call, exec::Forward forward) noexcept;

}  // namespace pmpiaccel::runtime
