// For the tests that only make sense on the simulator.
#pragma once

#include <csignal>
#include <cstdlib>
#include <string>

#include "sim.h"
#include "support/support.h"

namespace gputest {

inline SimState state() {
  SimState now{};
  SIM_FUNCTION(sim_state)(&now);
  return now;
}

// Runs `mistake` in a child, which must end by `signal` after printing `message`.
void expect_death(int signal, const std::string& message, const std::function<void()>& mistake);

}  // namespace gputest
