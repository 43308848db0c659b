#include "plan/short_message.h"

#include <algorithm>

#include "plan/copies.h"

namespace pmpiaccel::plan {
namespace {

Layout first_bytes(const Layout& element, std::int64_t bytes) {
  Layout start;
  start.set_extent(element.extent());
  for (const Run& run : element.runs()) {
    const std::int64_t pieces = std::min(run.repeats, bytes / run.bytes);
    start.append({run.offset, run.bytes, pieces, run.stride});
    bytes -= pieces * run.bytes;
    if (pieces == run.repeats) continue;
    start.append({run.offset + pieces * run.stride, bytes});
    break;
  }
  return start;
}

}  // namespace

Schedule short_copy_back(const Layout& element, MpiCall::StandIn stand_in, std::int64_t bytes) {
  Schedule schedule;
  const auto [origin, packed] = stand_in;
  const std::int64_t whole = bytes / element.size();
  copy(schedule, Queue::inbound, {element, whole, {Role::recv, 0}, origin, packed});
  const Layout last = first_bytes(element, bytes % element.size());
  const std::int64_t offset = whole * element.extent();
  const Place rest = origin + (packed ? whole * element.size() : offset);
  copy(schedule, Queue::inbound, {last, 1, {Role::recv, offset}, rest, packed});
  return schedule;
}

}  // namespace pmpiaccel::plan
