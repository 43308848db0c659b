#include "topology/pci_tree.h"

#include <hwloc.h>

#include <algorithm>
#include <vector>

namespace pmpiaccel::topology {
namespace {

hwloc_topology_t load() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return nullptr;
  // The first five would open every GPU or a display, and x86 would move this thread between cores.
  for (const char* component : {"cuda", "nvml", "opencl", "gl", "levelzero", "x86"}) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  // Every rank must see the whole machine, however it is confined.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  if (hwloc_topology_load(topology) == 0) return topology;
  hwloc_topology_destroy(topology);
  return nullptr;
}

// hwloc's own function for this compares depths, which I/O objects don't have.
hwloc_obj_t common_ancestor(hwloc_obj_t a, hwloc_obj_t b) {
  std::vector<hwloc_obj_t> above_a;
  for (; a != nullptr; a = a->parent) above_a.push_back(a);
  while (std::ranges::find(above_a, b) == above_a.end()) b = b->parent;
  return b;
}

}  // namespace

PciTree::PciTree() : topology_(load(), hwloc_topology_destroy) {}

plan::PciPath PciTree::path(const char* from, const char* to) const {
  hwloc_topology_t topology = topology_.get();
  if (topology == nullptr) return plan::PciPath::two_sockets;
  hwloc_obj_t a = hwloc_get_pcidev_by_busidstring(topology, from);
  hwloc_obj_t b = hwloc_get_pcidev_by_busidstring(topology, to);
  if (a == nullptr || b == nullptr) return plan::PciPath::two_sockets;

  hwloc_obj_t common = common_ancestor(a, b);
  if (hwloc_obj_type_is_io(common->type)) {
    const bool host_bridge = !hwloc_obj_type_is_io(common->parent->type);
    return host_bridge ? plan::PciPath::one_host_bridge : plan::PciPath::one_switch;
  }
  const int sockets =
      hwloc_get_nbobjs_inside_cpuset_by_type(topology, common->cpuset, HWLOC_OBJ_PACKAGE);
  return sockets > 1 ? plan::PciPath::two_sockets : plan::PciPath::one_socket;
}

}  // namespace pmpiaccel::topology
