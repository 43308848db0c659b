// Runs the schedules of all ranks on plain memory, in a random order that the steps allow. Queued
// work runs as late as it may, so a missing wait gives a wrong result.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/schedule.h"

namespace pmpiaccel::model {

using Bytes = std::vector<std::uint8_t>;

struct Rank {
  plan::Call call;
  plan::Schedule schedule;
  // The buffers' origins are at `origin`, since layouts may reach below them.
  Bytes send;
  Bytes recv;
  std::int64_t origin = 0;
};

// The offset of each byte of these elements, in the order that they are sent.
std::vector<std::int64_t> offsets(const plan::Layout& layout, plan::Block block);

// Every reduction is a sum of bytes. Throws on an access out of bounds, on a deadlock, on messages
// that don't match, and on a use of the window or the scratch after the turn.
void run(std::vector<Rank>& ranks, unsigned seed);

}  // namespace pmpiaccel::model
