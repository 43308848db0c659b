#include "base/launcher.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <thread>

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

void let_first_rank_speak() { std::this_thread::sleep_for(std::chrono::seconds(2)); }

// A socket's abstract name can be taken once, leaves no file, and ends with its process.
void say_once_on_node(std::string_view text, FunctionRef<void()> say) {
  if (!rank()) return say();
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "pmpiaccel-{}-{}", getppid(),
                 std::hash<std::string_view>{}(text));
  const int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (claim < 0 || bind(claim, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
      errno != EADDRINUSE)
    say();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
}

}  // namespace pmpiaccel::launcher
