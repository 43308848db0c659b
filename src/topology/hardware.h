// What hwloc knows of a node.
#pragma once

#include <sched.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/machine.h"

struct hwloc_topology;

namespace pmpiaccel::topology {

class Hardware {
 public:
  // This machine, or that of HWLOC_XMLFILE. Takes tens of milliseconds. Both throw Error.
  static Hardware of_this_machine();
  static Hardware of_file(const std::string& path);

  int sockets() const;
  int numa_domains() const;
  // NVIDIA's, in the order of their bus ids.
  std::vector<plan::BusId> gpus() const;
  // Empty if hwloc has none.
  std::string model_of(plan::BusId gpu) const;
  // The domain that has all of these CPUs, or -1.
  int numa_domain_of(const cpu_set_t& cpus) const;
  // The indices of those GPUs that are nearest to these CPUs; of all, if hwloc can't tell.
  std::vector<int> nearest(std::span<const plan::BusId> gpus, const cpu_set_t& cpus) const;
  // Fills in a GPU's site and, if hwloc has the matrix, its NVLinks.
  void describe(plan::Machine& machine, int gpu) const;

 private:
  Hardware();

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

// Of the main thread. Empty if the system doesn't say.
cpu_set_t own_cpus();

// False if it is plain without hwloc that this machine has only one.
bool may_have_several_numa_domains();

}  // namespace pmpiaccel::topology
