#include "runtime/thread_level.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/settings.h"
#include "gpu/driver.h"

namespace pmpiaccel::runtime {
namespace {

// The job is on several nodes if the first variable is above the second, or above 1.
struct Sign {
  const char* whole;
  const char* part;
};
// From the launcher that is nearest to the rank: an mpiexec may run within srun.
constexpr Sign kSigns[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                           {"PMI_SIZE", "MPI_LOCALNRANKS"},  // Hydra
                           {"PMI_SIZE", "PMI_LOCAL_SIZE"},   // PALS
                           {"FLUX_JOB_NNODES", nullptr},
                           {"SLURM_STEP_NUM_NODES", nullptr}};

bool launched_on_several_nodes() {
  for (const Sign& sign : kSigns) {
    const char* whole = std::getenv(sign.whole);
    const char* part = sign.part != nullptr ? std::getenv(sign.part) : "1";
    if (whole == nullptr || part == nullptr) continue;
    return std::strtol(whole, nullptr, 10) > std::strtol(part, nullptr, 10);
  }
  return false;
}

}  // namespace

bool wants_thread_multiple() {
  const Settings settings = read_settings(environ).settings;
  if (!settings.enable || settings.thread_multiple) {
    return settings.enable && settings.thread_multiple == true;
  }
  if (!launched_on_several_nodes()) return false;
  try {
    gpu::load_driver();
  } catch (const Error&) {
    return true;  // start-up tries again, when a failure can end the whole job
  }
  return gpu::driver.loaded;
}

}  // namespace pmpiaccel::runtime
