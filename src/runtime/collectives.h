// What the handlers of all collectives share.
#pragma once

#include "runtime/errors.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {

constexpr plan::Reason kHostMemory = "host memory";
constexpr plan::Reason kInvalid = "invalid arguments";

// Makes the MPI's own call. `bytes` is called only for the report.
template <class Bytes, class Forward>
int pass_to_mpi(Job& job, const char* name, plan::Reason reason, Bytes bytes, Forward forward) {
  if (!job.ledger.enabled()) [[likely]] {
    return forward();
  }
  const auto started = job.ledger.start();
  const int code = forward();
  job.ledger.record(name, Route::pmpi, reason, bytes(), started);
  return code;
}

// Runs a blocking call to its end, or starts a nonblocking one and sets `request`.
int perform(Job& job, Team& team, CallArguments arguments, MPI_Request* request);

}  // namespace pmpiaccel::runtime
