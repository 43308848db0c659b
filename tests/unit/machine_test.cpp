#include "plan/machine.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

#include "plan/ring_order.h"
#include "property.h"
#include "topology/bus_id.h"
#include "topology/hardware.h"

namespace pmpiaccel::plan {
namespace {

using Access = Answer::Access;
using Kind = Part::Kind;
using Via = Way::Via;
using Ring = std::vector<int>;

Ring in_order(std::size_t size) {
  Ring stops(size);
  std::iota(stops.begin(), stops.end(), 0);
  return stops;
}

Ring shuffled(std::size_t size) {
  Ring stops = in_order(size);
  for (std::size_t i = 1; i < size; ++i) std::swap(stops[i], stops[between<std::size_t>(0, i)]);
  return stops;
}

// Slowest first, so that the better of two rings has the lesser list.
template <class Slowness>
std::vector<int> hops_of(const Ring& ring, Slowness slowness) {
  std::vector<int> hops(ring.size());
  for (std::size_t i = 0; i < ring.size(); ++i)
    hops[i] = slowness(ring[i], ring[(i + 1) % ring.size()]);
  std::ranges::sort(hops, std::greater());
  return hops;
}

template <class Slowness>
std::vector<int> hops_of_best_ring(std::size_t size, Slowness slowness) {
  Ring ring = in_order(size);
  std::vector<int> best = hops_of(ring, slowness);
  while (std::next_permutation(ring.begin() + 1, ring.end()))
    best = std::min(best, hops_of(ring, slowness));
  return best;
}

// With one rank on each.
Machine machine_of(int gpus) {
  Machine machine;
  for (int gpu = 0; gpu < gpus; ++gpu) machine.ranks.push_back({machine.add_gpu(gpu + 1, gpu)});
  return machine;
}

// How often a ring's traffic goes out of each part, and how often in.
std::map<Part, std::pair<int, int>> traffic_of(const Machine& machine, const Ring& ring) {
  std::map<Part, std::pair<int, int>> traffic;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const auto from = machine.gpus[ring[i]].site.parts();
    const auto to = machine.gpus[ring[(i + 1) % ring.size()]].site.parts();
    for (const Part& part : from) traffic[part].first += std::ranges::count(to, part) == 0;
    for (const Part& part : to) traffic[part].second += std::ranges::count(from, part) == 0;
  }
  return traffic;
}

bool loads_no_link_twice(const Machine& machine, const Ring& ring) {
  return std::ranges::all_of(traffic_of(machine, ring), [](const auto& entry) {
    return entry.second.first <= 1 && entry.second.second <= 1;
  });
}

// A made-up node, which rates its own hops.
struct Sketch {
  static constexpr int kCut = 1000;

  Sketch(int gpus, bool only_pcie) : lanes(gpus, std::vector<int>(gpus)) {
    for (int a = 0; a < gpus; ++a) {
      branches.push_back(between(0, 31));
      for (int b = 0; b < a && !only_pcie; ++b)
        lanes[a][b] = lanes[b][a] = coin() ? 0 : between(-1, 3);
    }
  }

  int slowness(int a, int b) const {
    if (lanes[a][b] != 0) return lanes[a][b] < 0 ? kCut : -lanes[a][b];
    return static_cast<int>(std::bit_width(static_cast<unsigned>(branches[a] ^ branches[b])));
  }

  // GPU i of the machine is GPU order[i] here.
  Machine machine(const Ring& order) const {
    Machine made = machine_of(static_cast<int>(order.size()));
    for (std::size_t a = 0; a < order.size(); ++a) {
      std::uint64_t below = 4;
      for (const Kind kind : {Kind::socket, Kind::numa_domain, Kind::host_bridge, Kind::pci_switch,
                              Kind::pci_switch}) {
        made.gpus[a].site.add({kind, (32U + branches[order[a]]) >> below--});
      }
      made.gpus[a].nvlinks_known = true;
      for (std::size_t b = 0; b < order.size(); ++b) {
        const int count = lanes[order[a]][order[b]];
        if (count < 0) made.answers[a][b].access = Access::none;
        if (count > 0) made.nvlinks[a][b].lanes = count;
      }
    }
    return made;
  }

  std::vector<int> branches;  // a bit each for socket, domain, host bridge and two switches
  Matrix<int> lanes;          // -1 for no access
};

Machine machine_in(const topology::Hardware& hardware, const Ring& order = {}) {
  const std::vector<BusId> buses = hardware.gpus();
  Machine machine;
  for (const int gpu : order.empty() ? in_order(buses.size()) : order)
    machine.ranks.push_back({machine.add_gpu(gpu + 1, buses[gpu])});
  for (int gpu = 0; gpu < machine.gpu_count(); ++gpu) hardware.describe(machine, gpu);
  return machine;
}

topology::Hardware two_sockets() {
  return topology::Hardware::of_file(SOURCE_DIR "/tests/unit/two_sockets.xml");
}

// From hwloc's own test data, tests/hwloc/xml.
topology::Hardware recorded(const char* name) {
  const char* folder = std::getenv("TEST_TOPOLOGIES");
  const auto path =
      std::filesystem::path(folder != nullptr ? folder : SOURCE_DIR "/../shared/topologies") / name;
  if (!std::filesystem::exists(path)) cr_skip_test("TEST_TOPOLOGIES has no %s", name);
  return topology::Hardware::of_file(path);
}

// Rates hops by a table that was read off the machine's file, with the GPUs in every order.
void expect_best_ring(const topology::Hardware& hardware, const Matrix<int>& slowness) {
  cr_assert_eq(hardware.gpus().size(), slowness.size());
  Ring order = in_order(slowness.size());
  do {
    const auto rate = [&](int a, int b) { return slowness[order[a]][order[b]]; };
    const Ring ring = gpu_ring(machine_in(hardware, order));
    cr_assert(std::ranges::is_permutation(ring, order));
    cr_assert(hops_of(ring, rate) == hops_of_best_ring(order.size(), rate));
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace

Test(ring_order, is_the_best_of_all_cycles) {
  check_property([] {
    const int size = between(2, 7);
    const Sketch sketch(size, between(0, 3) == 0);
    const Ring order = shuffled(size);
    const auto rate = [&](int a, int b) { return sketch.slowness(order[a], order[b]); };
    const std::vector<int> best = hops_of_best_ring(size, rate);
    const Ring ring = gpu_ring(sketch.machine(order));
    RC_ASSERT(ring.empty() == (best.front() == Sketch::kCut));
    if (ring.empty()) return;
    RC_ASSERT(std::ranges::is_permutation(ring, order));
    RC_ASSERT(hops_of(ring, rate) == best);
  });
}

Test(ring_order, uses_each_pcie_link_at_most_once_each_way) {
  check_property([] {
    const int size = between(1, 32);
    const Machine machine = Sketch(size, true).machine(shuffled(size));
    const Ring ring = gpu_ring(machine);
    RC_ASSERT(std::ranges::is_permutation(ring, in_order(size)));
    RC_ASSERT(loads_no_link_twice(machine, ring));
  });
}

// Two quads with all pairs linked, and a link between counterparts. The double links form a cycle.
Test(ring_order, takes_only_the_double_links_of_a_cube_mesh) {
  check_property([] {
    const Ring doubled{0, 3, 2, 1, 5, 6, 7, 4};
    Sketch sketch(8, true);
    for (int a = 0; a < 8; ++a) {
      for (int b = 0; b < 8; ++b) sketch.lanes[a][b] = a != b && (a / 4 == b / 4 || a % 4 == b % 4);
    }
    for (int i = 0; i < 8; ++i) {
      sketch.lanes[doubled[i]][doubled[(i + 1) % 8]] = 2;
      sketch.lanes[doubled[(i + 1) % 8]][doubled[i]] = 2;
    }
    const Ring order = shuffled(8);
    const auto lanes = [&](int a, int b) { return sketch.lanes[order[a]][order[b]]; };
    RC_ASSERT(hops_of(gpu_ring(sketch.machine(order)), lanes) == std::vector(8, 2));
  });
}

Test(ring_order, finds_the_one_fast_cycle_among_dead_ends) {
  constexpr int kSize = kExactRingSize;
  const auto stop = [](int place) { return place * 7 % kSize; };
  Grades grades(kSize, std::vector(kSize, 2));
  const auto join = [&](int a, int b, int grade) { grades[a][b] = grades[b][a] = grade; };
  for (int place = 0; place < kSize; ++place) join(stop(place), stop(place + 1), 1);
  // The stops between these have two good links each, so a ring can take none of them.
  for (int place = 0; place < kSize; place += 2) join(stop(place), stop(place + 6), 0);
  cr_assert(hops_of(order_ring(grades), [&](int a, int b) { return grades[a][b]; }) ==
            std::vector(kSize, 1));
}

Test(ring_order, no_reversal_betters_the_ring_of_a_large_machine) {
  check_property([] {
    const int size = between(kExactRingSize + 1, 20);
    Sketch sketch(size, true);
    for (int gpu = 0; gpu + 1 < size; gpu += 2)
      sketch.lanes[gpu][gpu + 1] = sketch.lanes[gpu + 1][gpu] = 3;
    const auto rate = [&](int a, int b) { return sketch.slowness(a, b); };
    const Ring ring = gpu_ring(sketch.machine(in_order(size)));
    RC_ASSERT(std::ranges::is_permutation(ring, in_order(size)));
    const std::vector<int> hops = hops_of(ring, rate);
    for (int first = 1; first < size; ++first) {
      Ring other = ring;
      std::reverse(other.begin() + first, other.begin() + between(first, size));
      RC_ASSERT(hops <= hops_of(other, rate));
    }
  });
}

Test(ring_order, visits_the_ranks_of_a_gpu_together) {
  Machine machine = machine_of(3);
  machine.ranks = {{0}, {1}, {2}, {0}, {-1}, {2}};
  cr_assert(rank_ring(machine) == (Ring{0, 3, 1, 2, 5}));
}

Test(machine, fabric_follows_the_links) {
  check_property([] {
    const int size = between(1, 4);
    const Sketch sketch(size, coin());
    std::set<int> hops;
    for (int a = 0; a < size; ++a) {
      for (int b = 0; b < a; ++b) hops.insert(sketch.slowness(a, b));
    }
    Fabric expected = Fabric::uneven;
    if (hops.empty() || *hops.rbegin() < 0) {
      expected = Fabric::nvlink;
    } else if (hops.contains(Sketch::kCut)) {
      expected = Fabric::partial;
    } else if (*hops.begin() >= 0 && !hops.contains(5)) {
      expected = Fabric::pcie;
    }
    RC_ASSERT(fabric_of(sketch.machine(shuffled(size))) == expected);
  });
}

Test(machine, one_view_of_a_link_is_enough_and_the_worse_of_two_counts) {
  Machine machine = machine_of(2);
  cr_assert(fabric_of(machine) == Fabric::pcie && !answers_suffice(machine));
  machine.answers[1][0].access = Access::nvlink;
  cr_assert(fabric_of(machine) == Fabric::nvlink && answers_suffice(machine));
  machine.answers[0][1].access = Access::pcie;
  cr_assert(fabric_of(machine) == Fabric::pcie && !answers_suffice(machine));
  machine.answers[0][1].access = Access::none;
  cr_assert(fabric_of(machine) == Fabric::partial && gpu_ring(machine).empty());
}

Test(machine, known_wiring_overrules_the_sign_of_atomics) {
  Machine machine = machine_of(2);
  machine.answers[0][1].access = Access::nvlink;
  machine.gpus[0].nvlinks_known = machine.gpus[1].nvlinks_known = true;
  cr_assert(fabric_of(machine) == Fabric::pcie);
}

Test(machine, gpus_with_one_bus_id_are_mig_instances) {
  Machine machine;
  cr_assert(machine.add_gpu(11, 5) == 0 && machine.add_gpu(11, 5) == 0);
  cr_assert(machine.add_gpu(12, 6) == 1 && fabric_of(machine) == Fabric::pcie);
  cr_assert(machine.add_gpu(13, 5) == 2);
  cr_assert(way_between(machine, 0, 2).via == Via::none);
  cr_assert(way_between(machine, 0, 1).via == Via::none);
}

Test(machine, leaders_are_near_their_gpus_or_else_first) {
  Machine machine = machine_of(3);
  machine.gpus[0].site.add({Kind::numa_domain, 1});
  machine.gpus[1].site.add({Kind::numa_domain, 0});
  machine.ranks = {{-1, 1}, {0, 0}, {1, 1}, {0, 1}, {2, 0}, {0, 1}, {1, -1}, {2, -1}};
  cr_assert(leaders_of(machine) == (Ring{3, 2, 4}));
}

Test(hardware, tells_how_far_apart_gpus_are) {
  const topology::Hardware hardware = two_sockets();
  Machine machine = machine_in(hardware);
  hardware.describe(machine, machine.add_gpu(99, topology::read_bus_id("0000:EE:00.0")));
  std::vector<Via> from_first;
  for (int gpu = 1; gpu < 6; ++gpu) from_first.push_back(way_between(machine, 0, gpu).via);
  cr_assert(from_first == (std::vector{Via::pci_switch, Via::host_bridge, Via::numa, Via::anywhere,
                                       Via::anywhere}));
  cr_assert(topology::bus_id_text(machine.gpus[3].bus) == "0000:4a:00.0");
  cr_assert(fabric_of(machine_in(hardware, {0, 1, 2, 3})) == Fabric::pcie);
  cr_assert(fabric_of(machine_in(hardware, {0, 4})) == Fabric::uneven);
  expect_best_ring(
      hardware,
      {{0, 1, 2, 3, 4}, {1, 0, 2, 3, 4}, {2, 2, 0, 3, 4}, {3, 3, 3, 0, 4}, {4, 4, 4, 4, 0}});
}

Test(hardware, finds_the_domain_that_a_process_is_bound_within) {
  const topology::Hardware hardware = two_sockets();
  cpu_set_t cpus{};
  cr_assert_eq(hardware.numa_domain_of(cpus), -1);
  CPU_SET(1, &cpus);
  cr_assert_eq(hardware.numa_domain_of(cpus), 1);
  CPU_SET(0, &cpus);
  cr_assert_eq(hardware.numa_domain_of(cpus), -1);
}

Test(recorded, three_gpus_on_two_sockets) {
  const topology::Hardware hardware = recorded("24em64t-2n6c2t-pci.xml");
  expect_best_ring(hardware, {{0, 1, 1}, {1, 0, 0}, {1, 0, 0}});
  const Machine machine = machine_in(hardware);
  cr_assert(way_between(machine, 0, 1).via == Via::anywhere);
  cr_assert(way_between(machine, 1, 2).via == Via::host_bridge);
  cr_assert(fabric_of(machine) == Fabric::uneven);
  cr_assert(fabric_of(machine_in(hardware, {1, 2})) == Fabric::pcie);
}

Test(recorded, power8_has_nvlink_within_each_socket) {
  const topology::Hardware hardware = recorded("power8gpudistances.xml");
  expect_best_ring(hardware, {{0, 0, 1, 1}, {0, 0, 1, 1}, {1, 1, 0, 0}, {1, 1, 0, 0}});
  const Machine machine = machine_in(hardware);
  cr_assert(way_between(machine, 2, 3) == (Way{Via::nvlink, {40'000}}));
  cr_assert(fabric_of(machine) == Fabric::uneven);
  cr_assert(fabric_of(machine_in(hardware, {0, 1})) == Fabric::nvlink);
}

Test(recorded, dgx2_has_six_links_from_each_gpu_to_its_switches) {
  const Machine machine = machine_in(recorded("nvidiaDGX2.xml"));
  cr_assert(machine.gpu_count() == 16 && fabric_of(machine) == Fabric::nvlink);
  const auto speed = [&](int a, int b) {
    return static_cast<int>(way_between(machine, a, b).width.megabytes_per_second);
  };
  cr_assert(hops_of(gpu_ring(machine), speed) == std::vector(16, 6 * 25'000));
}

// Pairs of GPUs share a switch, two such switches another, and two of those a socket.
Test(recorded, dgx2_without_nvlink_follows_its_nested_switches) {
  const topology::Hardware hardware = recorded("nvidiaDGX2.xml");
  check_property([&] {
    const Ring order = shuffled(16);
    Machine machine = machine_in(hardware, order);
    for (Gpu& gpu : machine.gpus) gpu.to_nvswitch = {};
    const auto levels = [&](int a, int b) {
      return static_cast<int>(std::bit_width(static_cast<unsigned>(order[a] ^ order[b])));
    };
    RC_ASSERT(hops_of(gpu_ring(machine), levels) ==
              (std::vector{4, 4, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1}));
  });
}

Test(machine, ranks_take_different_near_gpus_in_blocks_and_in_turn) {
  for (int domains = 1; domains <= 8; ++domains) {
    for (int near = 1; near <= 8; ++near) {
      for (const bool in_blocks : {true, false}) {
        std::set<std::pair<int, int>> taken;
        for (int rank = 0; rank < near * domains; ++rank)
          taken.emplace(in_blocks ? rank / near : rank % domains,
                        pick_among_near(rank, near, near * domains));
        cr_expect_eq(static_cast<int>(taken.size()), near * domains, "%d domains of %d", domains,
                     near);
      }
    }
  }
}

}  // namespace pmpiaccel::plan
