// What one rank can see of another's process.
#pragma once

#include <fstream>

#include "tally.h"

namespace mpitest {

inline bool is_stopped(int process) {
  std::string status;
  std::getline(std::ifstream(text("/proc/", process, "/status")), status, '\0');
  return status.find("State:\tT") != std::string::npos;
}

}  // namespace mpitest
