#include "base/launcher.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace pmpiaccel::launcher {
namespace {

// Each list begins with the launcher that is nearest to the rank: an mpiexec may run within srun.
std::optional<int> first_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* text = std::getenv(name);
    int number = -1;
    if (text != nullptr) std::from_chars(text, text + std::strlen(text), number);
    if (number >= 0) return number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> rank() {
  return first_of({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "FLUX_TASK_RANK",
                   "SLURM_PROCID"});
}

std::optional<int> ranks() {
  return first_of({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"});
}

std::optional<int> local_rank() {
  return first_of({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                   "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID"});
}

bool has_several_nodes() {
  const auto on_node =
      first_of({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"});
  if (on_node && ranks()) return ranks() > on_node;
  return first_of({"FLUX_JOB_NNODES", "SLURM_STEP_NUM_NODES"}) > 1;
}

}  // namespace pmpiaccel::launcher
