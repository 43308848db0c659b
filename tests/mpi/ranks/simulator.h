// What the simulator has seen of this process. Only `simulated` may be called on real hardware.
#pragma once

#include "ranks/scenario.h"
#include "sim.h"

namespace mpitest {

inline bool simulated() { return SIM_FUNCTION(sim_state) != nullptr; }

inline SimState observed() {
  CHECK(simulated());
  SimState state{};
  SIM_FUNCTION(sim_state)(&state);
  return state;
}

inline std::uint64_t calls_of(const char* pattern) {
  CHECK(simulated());
  return SIM_FUNCTION(sim_calls)(pattern);
}

}  // namespace mpitest
