#include "plan/machine.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "plan/ring_order.h"

namespace pmpiaccel::plan {
namespace {

using Access = Answer::Access;
using Via = Way::Via;

// A direction that no rank can ask about is taken to be like the other.
Answer both_ways(const Machine& machine, int a, int b) {
  const Answer there = machine.answers[a][b];
  const Answer back = machine.answers[b][a];
  if (there.access == Access::unknown) return back;
  if (back.access == Access::unknown) return there;
  return {std::min(there.access, back.access),
          std::max(there.performance_rank, back.performance_rank)};
}

// Switches are taken to form one fabric: neither hwloc nor NVML shows the links between them.
Width nvlink_width(const Machine& machine, int a, int b) {
  Width width = std::max(machine.nvlinks[a][b], machine.nvlinks[b][a]);
  return width += std::min(machine.gpus[a].to_nvswitch, machine.gpus[b].to_nvswitch);
}

Way pcie_way(const Site& a, const Site& b) {
  const auto parted = std::ranges::mismatch(a.parts(), b.parts()).in1;
  const auto depth = static_cast<int>(parted - a.parts().begin());
  if (depth == 0) return {Via::anywhere};
  constexpr std::array kViaPart{Via::socket, Via::numa, Via::host_bridge, Via::pci_switch};
  const Via via = kViaPart[static_cast<std::size_t>(parted[-1].kind)];
  return {.via = via, .depth = via == Via::pci_switch ? depth : 0};
}

template <class Predicate>
bool any_pair(const Machine& machine, Predicate holds) {
  for (int a = 0; a < machine.gpu_count(); ++a) {
    for (int b = 0; b < a; ++b) {
      if (holds(a, b)) return true;
    }
  }
  return false;
}

}  // namespace

int Site::number_of(Part::Kind kind) const {
  const auto found = std::ranges::find(parts(), kind, &Part::kind);
  return found == parts().end() ? -1 : static_cast<int>(found->id);
}

Width& Width::operator+=(Width other) {
  megabytes_per_second += other.megabytes_per_second;
  lanes += other.lanes;
  return *this;
}

int Machine::add_gpu(std::uint64_t uuid, BusId bus) {
  const auto known = std::ranges::find(gpus, uuid, &Gpu::uuid);
  if (known != gpus.end()) return static_cast<int>(known - gpus.begin());
  Gpu added{.uuid = uuid, .bus = bus};
  for (Gpu& gpu : gpus) {
    if (gpu.bus == bus) gpu.mig = added.mig = true;
  }
  gpus.push_back(added);
  const auto grow = [this](auto& matrix) {
    matrix.resize(gpus.size());
    for (auto& row : matrix) row.resize(gpus.size());
  };
  grow(answers);
  grow(nvlinks);
  return gpu_count() - 1;
}

bool Way::operator<(const Way& other) const {
  return std::tie(via, other.width, performance_rank, other.depth) <
         std::tie(other.via, width, other.performance_rank, depth);
}

Way way_between(const Machine& machine, int a, int b) {
  const Gpu& one = machine.gpus[a];
  const Gpu& other = machine.gpus[b];
  const Answer answer = both_ways(machine, a, b);
  // CUDA has no IPC between MIG's GPU instances, and no peer access from one to another GPU.
  if (one.mig || other.mig || answer.access == Access::none) return {Via::none};
  if (const Width width = nvlink_width(machine, a, b)) return {Via::nvlink, width};
  // The driver's sign of NVLink is native atomics, which a way through POWER's sockets has too.
  if (answer.access == Access::nvlink && !(one.nvlinks_known && other.nvlinks_known)) {
    return {.via = Via::nvlink, .performance_rank = answer.performance_rank};
  }
  return pcie_way(one.site, other.site);
}

Fabric fabric_of(const Machine& machine) {
  const auto via = [&](int a, int b) { return way_between(machine, a, b).via; };
  if (any_pair(machine, [&](int a, int b) { return via(a, b) == Via::none; }))
    return Fabric::partial;
  if (!any_pair(machine, [&](int a, int b) { return via(a, b) != Via::nvlink; }))
    return Fabric::nvlink;
  const auto socket = [&](int gpu) { return machine.gpus[gpu].site.number_of(Part::Kind::socket); };
  const auto stands_out = [&](int a, int b) {
    return via(a, b) == Via::nvlink || (socket(a) >= 0 && socket(b) >= 0 && socket(a) != socket(b));
  };
  return any_pair(machine, stands_out) ? Fabric::uneven : Fabric::pcie;
}

std::string_view name_of(Fabric fabric) {
  constexpr std::array kNames{"nvlink", "pcie", "uneven", "partial"};
  return kNames[static_cast<std::size_t>(fabric)];
}

std::vector<int> leaders_of(const Machine& machine) {
  const auto is_near = [&](int rank) {
    const Process& process = machine.ranks[rank];
    const Site& site = machine.gpus[process.gpu].site;
    return process.numa_domain >= 0 &&
           process.numa_domain == site.number_of(Part::Kind::numa_domain);
  };
  std::vector<int> leaders(machine.gpus.size(), -1);
  for (int rank = 0; rank < std::ssize(machine.ranks); ++rank) {
    if (machine.ranks[rank].gpu < 0) continue;
    int& leader = leaders[machine.ranks[rank].gpu];
    if (leader < 0 || (is_near(rank) && !is_near(leader))) leader = rank;
  }
  return leaders;
}

std::vector<int> gpu_ring(const Machine& machine) {
  const int size = machine.gpu_count();
  std::vector<Way> kinds;
  for (int a = 0; a < size; ++a) {
    for (int b = 0; b < a; ++b) kinds.push_back(way_between(machine, a, b));
  }
  std::ranges::sort(kinds, std::less<>());
  kinds.erase(std::ranges::unique(kinds).begin(), kinds.end());

  Grades grades(size, std::vector<int>(size));
  for (int a = 0; a < size; ++a) {
    for (int b = 0; b < a; ++b) {
      const auto kind = std::ranges::find(kinds, way_between(machine, a, b));
      grades[a][b] = grades[b][a] = static_cast<int>(kind - kinds.begin());
    }
  }
  std::vector<int> ring = order_ring(grades);
  for (int i = 0; size > 1 && i < size; ++i) {
    if (kinds[grades[ring[i]][ring[(i + 1) % size]]].via == Via::none) return {};
  }
  return ring;
}

std::vector<int> rank_ring(const Machine& machine) {
  std::vector<int> ring;
  for (const int gpu : gpu_ring(machine)) {
    for (int rank = 0; rank < std::ssize(machine.ranks); ++rank) {
      if (machine.ranks[rank].gpu == gpu) ring.push_back(rank);
    }
  }
  return ring;
}

bool answers_suffice(const Machine& machine) {
  if (machine.gpu_count() < 2) return true;
  const Way first = way_between(machine, 1, 0);
  // Up to three GPUs make only one ring.
  const auto differs = [&](int a, int b) {
    const Way way = way_between(machine, a, b);
    return way.via != first.via || (way != first && machine.gpu_count() > 3);
  };
  return (first.via == Via::nvlink || first.via == Via::none) && !any_pair(machine, differs);
}

// Ranks dealt in turn are `domains` apart, so they would meet again after the common period.
int pick_among_near(int local_rank, int near, int all) {
  const int domains = all / near;
  const int period = std::max(std::lcm(near, domains), 1);
  return (local_rank + local_rank / period % std::max(std::gcd(near, domains), 1)) % near;
}

}  // namespace pmpiaccel::plan
