#include "topology/hardware.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "base/error.h"
#include "topology/bus_id.h"
#include "topology/xml_file.h"

namespace pmpiaccel::topology {
namespace {

using Kind = plan::Part::Kind;

const char* file_in_environment() {
  const char* path = std::getenv("HWLOC_XMLFILE");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

plan::BusId address_of(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
  return bus_id(device.domain, device.bus, device.dev, device.func);
}

std::vector<hwloc_obj_t> all_of_type(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  hwloc_obj_t object = nullptr;
  while ((object = hwloc_get_next_obj_by_type(topology, type, object))) objects.push_back(object);
  return objects;
}

hwloc_obj_t find_device(hwloc_topology_t topology, plan::BusId bus) {
  return hwloc_get_pcidev_by_busidstring(topology, bus_id_text(bus).c_str());
}

// The number of the first socket or NUMA domain that has all of `cpus`, or -1.
int number_of_holder(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_const_cpuset_t cpus) {
  if (cpus == nullptr || hwloc_bitmap_iszero(cpus)) return -1;
  for (hwloc_obj_t object : all_of_type(topology, type)) {
    if (!hwloc_bitmap_isincluded(cpus, object->cpuset)) continue;
    const bool numbered = object->os_index != HWLOC_UNKNOWN_INDEX;
    return static_cast<int>(numbered ? object->os_index : object->logical_index);
  }
  return -1;
}

auto bitmap_of(hwloc_topology_t topology, const cpu_set_t& cpus) {
  std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> set(hwloc_bitmap_alloc(),
                                                                hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  hwloc_cpuset_from_glibc_sched_affinity(topology, set.get(), &cpus, sizeof cpus);
  return set;
}

plan::Site site_of(hwloc_topology_t topology, hwloc_obj_t device) {
  plan::Site site;
  const hwloc_const_cpuset_t near = hwloc_get_non_io_ancestor_obj(topology, device)->cpuset;
  for (const auto& [kind, type] : {std::pair{Kind::socket, HWLOC_OBJ_PACKAGE},
                                   std::pair{Kind::numa_domain, HWLOC_OBJ_NUMANODE}}) {
    const int number = number_of_holder(topology, type, near);
    if (number >= 0) site.add({kind, static_cast<std::uint64_t>(number)});
  }
  std::vector<hwloc_obj_t> bridges;
  for (hwloc_obj_t above = device->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    bridges.insert(bridges.begin(), above);
  }
  for (hwloc_obj_t object : bridges) {
    const auto& bridge = object->attr->bridge;
    if (bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST) {
      const auto& below = bridge.downstream.pci;
      site.add({Kind::host_bridge, bus_id(below.domain, below.secondary_bus, 0, 0)});
    } else if (object->io_arity > 1) {  // every port is a bridge too, with one child
      site.add({Kind::pci_switch, address_of(bridge.upstream.pci)});
    }
  }
  return site;
}

// The matrix has GPUs as their NVML devices, NVSwitches as PCI devices, and on POWER the sockets.
hwloc_obj_t pci_device_of(hwloc_obj_t end) {
  if (end != nullptr && end->type == HWLOC_OBJ_OS_DEVICE) end = end->parent;
  return end != nullptr && end->type == HWLOC_OBJ_PCI_DEVICE ? end : nullptr;
}

// Reads the matrix as it is: hwloc's transitive closure erases direct links.
void read_nvlinks(const hwloc_distances_s& matrix, hwloc_obj_t device, plan::Machine& machine,
                  int gpu) {
  const std::span ends(matrix.objs, matrix.nbobjs);
  const std::size_t row = std::ranges::find(ends, device, pci_device_of) - ends.begin();
  if (row == ends.size()) return;
  machine.gpus[gpu].nvlinks_known = true;
  for (std::size_t column = 0; column < ends.size(); ++column) {
    hwloc_obj_t end = pci_device_of(ends[column]);
    if (end == nullptr || end == device) continue;
    constexpr hwloc_uint64_t kMoreThanAnyLink = 10'000'000;
    const plan::Width width{static_cast<std::uint32_t>(
        std::min(matrix.values[row * ends.size() + column], kMoreThanAnyLink))};
    if (end->subtype != nullptr && std::string_view(end->subtype) == "NVSwitch") {
      machine.gpus[gpu].to_nvswitch += width;
    }
    for (int peer = 0; peer < machine.gpu_count(); ++peer) {
      if (machine.gpus[peer].bus == address_of(end->attr->pcidev))
        machine.nvlinks[gpu][peer] = width;
    }
  }
}

}  // namespace

Hardware::Hardware() : topology_(nullptr, hwloc_topology_destroy) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw Error("hwloc couldn't start");
  topology_.reset(topology);
  // Every rank must see the whole machine, however it is confined.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
}

Hardware Hardware::of_this_machine() {
  // Left to itself, hwloc passes over a file that is missing without a word.
  if (const char* path = file_in_environment()) return of_file(path);
  Hardware hardware;
  // The first five would open every GPU or a display, and x86 would move this thread between cores.
  for (const char* component : {"cuda", "nvml", "opencl", "gl", "levelzero", "x86"}) {
    hwloc_topology_set_components(hardware.topology_.get(),
                                  HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (hwloc_topology_load(hardware.topology_.get()) != 0) {
    throw Error("hwloc couldn't read this machine");
  }
  return hardware;
}

Hardware Hardware::of_file(const std::string& path) {
  const std::string text = read_xml_file(path);
  Hardware hardware;
  hwloc_topology_t topology = hardware.topology_.get();
  if (hwloc_topology_set_xmlbuffer(topology, text.c_str(), static_cast<int>(text.size()) + 1) !=
          0 ||
      hwloc_topology_load(topology) != 0) {
    throw Error(fmt::format("{}: hwloc can't load it; HWLOC_XML_VERBOSE=1 shows why", path));
  }
  return hardware;
}

int Hardware::sockets() const {
  return std::max(1, hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_PACKAGE));
}

int Hardware::numa_domains() const {
  return hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_NUMANODE);
}

std::vector<plan::BusId> Hardware::gpus() const {
  constexpr unsigned kNvidia = 0x10de;
  constexpr unsigned kDisplayClass = 0x03;
  std::vector<plan::BusId> gpus;
  for (hwloc_obj_t device : all_of_type(topology_.get(), HWLOC_OBJ_PCI_DEVICE)) {
    const auto& facts = device->attr->pcidev;
    if (facts.vendor_id == kNvidia && facts.class_id >> 8 == kDisplayClass)
      gpus.push_back(address_of(facts));
  }
  std::ranges::sort(gpus);
  return gpus;
}

std::string Hardware::model_of(plan::BusId gpu) const {
  hwloc_obj_t device = find_device(topology_.get(), gpu);
  if (device == nullptr) return {};
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    if (const char* model = hwloc_obj_get_info_by_name(child, "GPUModel")) return model;
  }
  const char* name = hwloc_obj_get_info_by_name(device, "PCIDevice");
  return name != nullptr ? name : "";
}

int Hardware::numa_domain_of(const cpu_set_t& cpus) const {
  return number_of_holder(topology_.get(), HWLOC_OBJ_NUMANODE,
                          bitmap_of(topology_.get(), cpus).get());
}

std::vector<int> Hardware::nearest(std::span<const plan::BusId> gpus, const cpu_set_t& cpus) const {
  hwloc_topology_t topology = topology_.get();
  std::vector<int> found;
  for (hwloc_obj_t around =
           hwloc_get_obj_covering_cpuset(topology, bitmap_of(topology, cpus).get());
       around != nullptr && found.empty(); around = around->parent) {
    for (int gpu = 0; gpu < std::ssize(gpus); ++gpu) {
      hwloc_obj_t device = find_device(topology, gpus[gpu]);
      if (device == nullptr ||
          hwloc_bitmap_intersects(around->cpuset,
                                  hwloc_get_non_io_ancestor_obj(topology, device)->cpuset))
        found.push_back(gpu);
    }
  }
  if (!found.empty()) return found;
  found.resize(gpus.size());
  std::iota(found.begin(), found.end(), 0);
  return found;
}

void Hardware::describe(plan::Machine& machine, int gpu) const {
  hwloc_topology_t topology = topology_.get();
  hwloc_obj_t device = find_device(topology, machine.gpus[gpu].bus);
  if (device == nullptr) return;
  machine.gpus[gpu].site = site_of(topology, device);

  unsigned count = 1;
  hwloc_distances_s* matrix = nullptr;
  if (hwloc_distances_get_by_name(topology, "NVLinkBandwidth", &count, &matrix, 0) != 0 ||
      count == 0) {
    return;
  }
  read_nvlinks(*matrix, device, machine, gpu);
  hwloc_distances_release(topology, matrix);
}

cpu_set_t own_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(getpid(), sizeof cpus, &cpus);
  return cpus;
}

bool may_have_several_numa_domains() {
  std::string online;
  std::ifstream("/sys/devices/system/node/online") >> online;
  return file_in_environment() != nullptr || online.find_first_of("-,") != std::string::npos;
}

}  // namespace pmpiaccel::topology
