#pragma once

#include <memory>

#include "plan/ring_order.h"

struct hwloc_topology;

namespace pmpiaccel::topology {

// This machine's PCIe tree, or that of HWLOC_XMLFILE. Loading takes tens of milliseconds.
class PciTree {
 public:
  PciTree();

  // Between two bus ids such as "0000:3B:00.0". Devices that hwloc can't see count as far apart.
  plan::PciPath path(const char* from, const char* to) const;

 private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace pmpiaccel::topology
