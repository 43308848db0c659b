#pragma once

#include "random/program.h"

namespace mpitest {

// One program, with its end. It is legal on any number of ranks, but aims at the thresholds for
// `ranks`.
Steps generate_program(std::uint64_t seed, int ranks);

}  // namespace mpitest
