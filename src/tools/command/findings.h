// What `pmpiaccel check` and `pmpiaccel info` find out about one thing.
#pragma once

#include <string>

namespace pmpiaccel::command {

enum class State {
  ok,
  unused,   // it is not for this job
  problem,  // results are right, but it can't work or may not
  failed,
};

struct Finding {
  std::string subject;
  State state;
  std::string detail;
  std::string cure;
};

// Whether a route may lack the room that NCCL needs there.
Finding check_dev_shm();

// Whether a preloaded library can reach the program's MPI calls. Starts a process, so it comes
// before MPI_Init.
Finding check_program(const std::string& name);

}  // namespace pmpiaccel::command
