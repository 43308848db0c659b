// The order in which a ring visits the GPUs.
#pragma once

#include <cstdint>
#include <vector>

namespace pmpiaccel::plan {

// What the driver says of two GPUs.
enum class PeerLink : std::uint8_t { same_gpu, nvlink, pcie, none };
// What lies between two GPUs on the PCIe tree, from nearest to farthest.
enum class PciPath : std::uint8_t { one_switch, one_host_bridge, one_socket, two_sockets };

using Cost = std::uint32_t;

// One slow hop holds up the whole ring, so each kind of link costs more than a ring of better
// ones. `performance_rank` is the driver's: lower is better.
Cost link_cost(PeerLink link, int performance_rank, PciPath path);
constexpr Cost kUnreachable = 1U << 30;

// `costs[a][b]` is a's view of its link to b; a link counts as the worse of its two views.
using Costs = std::vector<std::vector<Cost>>;

// The cheapest cycle for up to kExactRingSize GPUs, and a good one beyond. Starts with 0. Empty if
// the cycle needs an unreachable link.
std::vector<int> order_ring(const Costs& costs);
constexpr int kExactRingSize = 12;

}  // namespace pmpiaccel::plan
