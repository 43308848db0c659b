#include "plan/call.h"

namespace pmpiaccel::plan {

std::int64_t Buffer::total_bytes() const {
  std::int64_t count = 0;
  for (const Block& block : blocks) count += block.count;
  return count * layout->size();
}

Memory Call::memory() const {
  if (send.memory == Memory::host || recv.memory == Memory::host) return Memory::host;
  return send.memory == Memory::none ? recv.memory : send.memory;
}

}  // namespace pmpiaccel::plan
