#include "plan/ring_order.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "property.h"
#include "topology/pci_tree.h"

namespace pmpiaccel::plan {
namespace {

std::uint64_t cost_of(const Costs& costs, const std::vector<int>& ring) {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const int a = ring[i];
    const int b = ring[(i + 1) % ring.size()];
    total += std::max(costs[a][b], costs[b][a]);
  }
  return total;
}

std::vector<int> in_order(std::size_t size) {
  std::vector<int> gpus(size);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

}  // namespace

Test(ring_order, is_the_best_of_all_cycles) {
  check_property([] {
    const int size = between(1, 7);
    Costs costs(size, std::vector<Cost>(size));
    for (int a = 0; a < size; ++a) {
      for (int b = 0; b < size; ++b) {
        if (a == b) continue;
        costs[a][b] = between(0, 9) == 0 ? kUnreachable : between<Cost>(1, 1000);
      }
    }
    std::vector<int> cycle = in_order(size);
    std::uint64_t best = cost_of(costs, cycle);
    while (std::next_permutation(cycle.begin() + 1, cycle.end())) {
      best = std::min(best, cost_of(costs, cycle));
    }
    const std::vector<int> ring = order_ring(costs);
    RC_ASSERT(ring.empty() == (best >= kUnreachable));
    if (ring.empty()) return;
    RC_ASSERT(std::ranges::is_permutation(ring, cycle));
    RC_ASSERT(cost_of(costs, ring) == best);
  });
}

Test(ring_order, enters_each_island_once_on_a_large_machine) {
  check_property([] {
    const int size = between(kExactRingSize + 1, 40);
    std::vector<int> island(size);
    for (int& of_gpu : island) of_gpu = between(0, 3);
    Costs costs(size, std::vector<Cost>(size));
    for (int a = 0; a < size; ++a) {
      for (int b = 0; b < size; ++b) {
        costs[a][b] = link_cost(island[a] == island[b] ? PeerLink::nvlink : PeerLink::pcie, 0, {});
      }
    }
    const std::vector<int> ring = order_ring(costs);
    RC_ASSERT(std::ranges::is_permutation(ring, in_order(size)));
    int crossings = 0;
    for (int i = 0; i < size; ++i) crossings += island[ring[i]] != island[ring[(i + 1) % size]];
    const auto islands = std::ssize(std::set(island.begin(), island.end()));
    RC_ASSERT(crossings == (islands == 1 ? 0 : islands));
  });
}

Test(pci_tree, tells_how_far_apart_devices_are) {
  setenv("HWLOC_XMLFILE", SOURCE_DIR "/tests/unit/two_sockets.xml", 1);
  const topology::PciTree tree;
  cr_assert(tree.path("0000:03:00.0", "0000:04:00.0") == PciPath::one_switch);
  cr_assert(tree.path("0000:03:00.0", "0000:05:00.0") == PciPath::one_host_bridge);
  cr_assert(tree.path("0000:03:00.0", "0000:4A:00.0") == PciPath::one_socket);
  cr_assert(tree.path("0000:03:00.0", "0000:81:00.0") == PciPath::two_sockets);
  cr_assert(tree.path("0000:03:00.0", "0000:ee:00.0") == PciPath::two_sockets);
}

}  // namespace pmpiaccel::plan
