#pragma once

#include <functional>

#include "random/program.h"

namespace mpitest {

// Given steps that fail, finds fewer, plainer and smaller ones that still do.
Steps shrink(Steps steps, const std::function<bool(const Steps&)>& fails);

}  // namespace mpitest
