// One node: its GPUs, where they hang on the PCIe tree, what joins them, and the ranks that use
// them. The ranks of a node fill in one copy together, so that they draw the same conclusions.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "plan/fabric.h"

namespace pmpiaccel::plan {

// A PCI address: 32 bits of domain, 8 of bus, 5 of device and 3 of function.
using BusId = std::uint64_t;

// A branch of the tree that the GPUs hang on.
struct Part {
  enum class Kind : std::uint8_t { socket, numa_domain, host_bridge, pci_switch };
  Kind kind{};
  std::uint64_t id = 0;  // the operating system's number, or a bridge's BusId

  auto operator<=>(const Part&) const = default;
};

// The parts that lead to a GPU, outermost first. Those that nobody knows are left out.
class Site {
 public:
  // Once it is full, deeper switches are left out.
  void add(Part part) {
    if (size_ < parts_.size()) parts_[size_++] = part;
  }
  std::span<const Part> parts() const { return {parts_.data(), size_}; }
  // The number of its socket or NUMA domain, or -1.
  int number_of(Part::Kind kind) const;

 private:
  std::array<Part, 8> parts_{};
  std::size_t size_ = 0;
};

// Of NVLink, in one direction. hwloc gives the first, NVML the second.
struct Width {
  std::uint32_t megabytes_per_second = 0;
  std::uint32_t lanes = 0;

  explicit operator bool() const { return *this != Width{}; }
  Width& operator+=(Width other);
  auto operator<=>(const Width&) const = default;
};

// A whole GPU, or a MIG instance.
struct Gpu {
  std::uint64_t uuid = 0;
  BusId bus = 0;
  Site site;
  bool mig = false;
  // Whether `to_nvswitch` and its row of Machine::nvlinks are all the NVLinks that it has.
  bool nvlinks_known = false;
  Width to_nvswitch;
};

// What the driver says of the way from one GPU to another.
struct Answer {
  enum class Access : std::uint8_t { unknown /* nobody sees both */, none, pcie, nvlink };
  Access access = Access::unknown;
  std::uint8_t performance_rank = 0;  // lower is better
};

struct Process {
  int gpu = -1;          // -1 if it has none
  int numa_domain = -1;  // -1 unless it is bound within one
};

template <class Cell>
using Matrix = std::vector<std::vector<Cell>>;

struct Machine {
  std::vector<Gpu> gpus;
  Matrix<Answer> answers;
  Matrix<Width> nvlinks;       // straight from GPU to GPU
  std::vector<Process> ranks;  // in the order of their node ranks

  int gpu_count() const { return static_cast<int>(gpus.size()); }
  // Returns the GPU's index, which is an old one if the UUID is known.
  int add_gpu(std::uint64_t uuid, BusId bus);
};

// The way between two GPUs.
struct Way {
  // From fastest to slowest. `anywhere` is between sockets, or between sites that are unknown.
  enum class Via : std::uint8_t { nvlink, pci_switch, host_bridge, numa, socket, anywhere, none };
  Via via{};
  Width width{};             // of NVLink, if known
  int performance_rank = 0;  // of NVLink of unknown width
  int depth = 0;             // of a switch, among the parts of a site

  bool operator==(const Way&) const = default;
  // Whether it is faster.
  bool operator<(const Way& other) const;
};

// The worse of the two directions. GPUs that nobody has seen together count as reachable: only
// trying IPC can tell.
Way way_between(const Machine& machine, int a, int b);

Fabric fabric_of(const Machine& machine);
std::string_view name_of(Fabric fabric);

// For each GPU, the rank that acts for all that share it: the first that is bound to the GPU's NUMA
// domain, or else the first.
std::vector<int> leaders_of(const Machine& machine);

// Which of the `near` GPUs beside it a rank takes, on a node that has `all`. With no word between
// them, ranks take different ones, whether they are dealt to the sockets in blocks or in turn.
int pick_among_near(int local_rank, int near, int all);

// The GPUs, from GPU 0, in the order with the fewest hops of the slowest kind, then of the next,
// and so on. Empty if they lack the peer access for a ring.
std::vector<int> gpu_ring(const Machine& machine);
// The same ring, through all the ranks of one GPU before those of the next.
std::vector<int> rank_ring(const Machine& machine);

// Whether the driver's answers settle the fabric and the ring, whatever else may be learnt.
bool answers_suffice(const Machine& machine);

}  // namespace pmpiaccel::plan
