// Takes the figures. Each function is collective, and throws Stop on a wrong result.
#pragma once

#include <memory>
#include <vector>

#include "tools/bench/buffer.h"
#include "tools/bench/caller.h"
#include "tools/bench/job.h"
#include "tools/bench/options.h"
#include "tools/bench/shape.h"

namespace bench {

struct FixedRooms {
  FixedRoom send;
  FixedRoom receive;
};

// Seconds for one call on the slowest rank, in each sample.
using Samples = std::vector<double>;

// The callers take turns, so that sample i of each was taken at about the same moment.
std::vector<Samples> measure_calls(const Job& job, const Options& options, const Shape& shape,
                                   const std::vector<std::unique_ptr<Caller>>& callers,
                                   FixedRooms& rooms);

// What it costs to ask the driver which kind of memory one address has.
Samples measure_pointer_query(const Job& job, const Options& options, FixedRoom& room);

}  // namespace bench
