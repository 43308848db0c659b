#include "plan/ring_order.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace pmpiaccel::plan {
namespace {

using Total = std::uint64_t;

Total between(const Costs& costs, int a, int b) { return std::max(costs[a][b], costs[b][a]); }

// Held and Karp: the cheapest path from 0 through each set of GPUs to each member of the set.
std::vector<int> cheapest_cycle(const Costs& costs) {
  const int size = static_cast<int>(costs.size());
  constexpr Total kNoPath = std::numeric_limits<Total>::max() / 2;
  std::vector<Total> table(std::size_t{1} << size << 4, kNoPath);
  static_assert(kExactRingSize <= 1 << 4);
  const auto path = [&](unsigned set, int end) -> Total& { return table[set << 4 | end]; };
  // The best GPU of `set` from which to go on to `next`.
  const auto best_end = [&](unsigned set, int next) {
    int best = 0;
    for (int end = 1; end < size; ++end) {
      if (path(set, end) + between(costs, end, next) < path(set, best) + between(costs, best, next))
        best = end;
    }
    return best;
  };

  path(1, 0) = 0;
  const unsigned all = (1U << size) - 1;
  for (unsigned set = 1; set < all; set += 2) {
    for (int next = 1; next < size; ++next) {
      if (set >> next & 1) continue;
      const int end = best_end(set, next);
      path(set | 1U << next, next) = path(set, end) + between(costs, end, next);
    }
  }

  std::vector<int> order{0};
  for (unsigned set = all; set != 1; set ^= 1U << order.back()) {
    order.push_back(best_end(set, order.back()));
  }
  return order;
}

// Nearest neighbours, then reversals of a stretch for as long as one helps.
std::vector<int> good_cycle(const Costs& costs) {
  std::vector<int> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto next = order.begin() + 1; next != order.end(); ++next) {
    const auto distance = [&](int gpu) { return between(costs, next[-1], gpu); };
    std::iter_swap(next, std::ranges::min_element(next, order.end(), {}, distance));
  }
  for (bool improved = true; improved;) {
    improved = false;
    for (auto first = order.begin() + 1; first != order.end(); ++first) {
      for (auto last = first + 1; last != order.end(); ++last) {
        const int after = last + 1 == order.end() ? 0 : last[1];
        if (between(costs, first[-1], *last) + between(costs, *first, after) <
            between(costs, first[-1], *first) + between(costs, *last, after)) {
          std::reverse(first, last + 1);
          improved = true;
        }
      }
    }
  }
  return order;
}

}  // namespace

Cost link_cost(PeerLink link, int performance_rank, PciPath path) {
  switch (link) {
    case PeerLink::same_gpu:
      return 0;
    case PeerLink::nvlink:
      return 1 + std::clamp(performance_rank, 0, 7);
    case PeerLink::pcie:
      return Cost{1} << (8 + 5 * static_cast<int>(path));
    case PeerLink::none:
      break;
  }
  return kUnreachable;
}

std::vector<int> order_ring(const Costs& costs) {
  std::vector<int> order =
      costs.size() <= kExactRingSize ? cheapest_cycle(costs) : good_cycle(costs);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (between(costs, order[i], order[(i + 1) % order.size()]) == kUnreachable) return {};
  }
  return order;
}

}  // namespace pmpiaccel::plan
