#include "tools/bench/shape.h"

#include <fmt/format.h>

#include <limits>

namespace bench {
namespace {

std::size_t elements_between(const Shape& shape, int source, int target) {
  const std::size_t count = shape.bytes / shape.element_bytes;
  switch (shape.call) {
    case Call::kSkewed:  // half of what each rank sends goes to rank 0, and half is spread evenly
      return (count + 1) / 2 + (target == 0 ? count / 2 * shape.ranks : 0);
    case Call::kSparse:  // to the two neighbours on a ring
      return (source + 1) % shape.ranks == target || (target + 1) % shape.ranks == source ? count
                                                                                          : 0;
    case Call::kPingPong:
      return source + target == 1 ? count : 0;
    case Call::kCopy:
      return source == target ? count : 0;
    default:
      return count;
  }
}

template <typename CountFor>
Blocks lay_out(const Shape& shape, CountFor count_for) {
  Blocks blocks;
  std::size_t total = 0;
  for (int peer = 0; peer < (is_reduction(shape.call) ? 1 : shape.ranks); ++peer) {
    const std::size_t count = count_for(peer);
    if (total + count > std::numeric_limits<int>::max())
      throw Stop(kBadUsage, fmt::format("{} of {} bytes needs counts beyond MPI's int",
                                        name_of(shape.call), shape.bytes));
    blocks.counts.push_back(static_cast<int>(count));
    blocks.offsets.push_back(static_cast<int>(total));
    total += count;
  }
  blocks.bytes = total * shape.element_bytes;
  return blocks;
}

}  // namespace

Shape::Shape(Call kind, Element type, std::size_t size, int own_rank, int all_ranks)
    : call(kind),
      element(type),
      rank(own_rank),
      ranks(all_ranks),
      element_bytes(with_type_of(type, [](auto zero) { return sizeof zero; })),
      bytes((size + element_bytes - 1) / element_bytes * element_bytes) {
  if (call == Call::kPingPong && ranks < 2) throw Stop(kBadUsage, "pingpong needs two ranks");
  // No buffer is larger than the one that rank 0 receives into, so all ranks refuse alike.
  lay_out(*this, [&](int peer) { return elements_between(*this, peer, 0); });
  send = lay_out(*this, [&](int peer) { return elements_between(*this, rank, peer); });
  receive = lay_out(*this, [&](int peer) { return elements_between(*this, peer, rank); });
}

}  // namespace bench
