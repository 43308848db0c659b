// The library's state in one process, from MPI_Init to MPI_Finalize.
#pragma once

#include <atomic>
#include <memory>

#include "base/settings.h"
#include "exec/progress.h"
#include "exec/resources.h"
#include "runtime/datatypes.h"
#include "runtime/gpu_support.h"
#include "runtime/ledger.h"
#include "runtime/requests.h"
#include "runtime/teams.h"

namespace pmpiaccel::runtime {

// Not destroyed at exit: the process may end with CUDA already shut down, or in a forked child.
struct Job {
  explicit Job(Settings job_settings)
      : settings(std::move(job_settings)), ledger(settings.report) {}

  Settings settings;
  plan::Tuning tuning;
  int world_rank = 0;
  bool threads_may_call_mpi = false;  // on every rank
  bool mpi_is_gpu_aware = mpi_takes_cuda();
  Ledger ledger;
  // Whether a call on host memory needs nothing of us but its abstention.
  bool hands_off_host = !ledger.enabled() && !settings.reproducible && !settings.verify;
  Datatypes datatypes;
  Teams teams;
  Requests requests;
  // These three end in MPI_Finalize.
  std::unique_ptr<exec::Resources> resources = std::make_unique<exec::Resources>(settings);
  std::unique_ptr<exec::Progress> progress = std::make_unique<exec::Progress>();
  MPI_Comm node_comm = MPI_COMM_NULL;
};

// Null until the library has started.
extern std::atomic<Job*> started_job;

// For a program whose MPI_Init we missed, or that has none. Null if the library is switched off.
Job* start_without_init();

inline Job* current_job() {
  Job* job = started_job.load(std::memory_order_acquire);
  return job != nullptr ? job : start_without_init();
}

}  // namespace pmpiaccel::runtime
