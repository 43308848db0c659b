#include "gpu/device.h"

#include <functional>
#include <string_view>

#include "gpu/driver.h"

namespace pmpiaccel::gpu {

DeviceName name_device(CUdevice device) {
  CUuuid uuid{};
  driver.device_uuid(&uuid, device);
  DeviceName name{.uuid_hash = std::hash<std::string_view>{}({uuid.bytes, sizeof uuid.bytes}) | 1};
  driver.device_bus_id(name.bus_id, static_cast<int>(sizeof name.bus_id) - 1, device);
  return name;
}

int device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  driver.device_attribute(&value, attribute, device);
  return value;
}

PeerFacts peer_facts(CUdevice own, const DeviceName& peer) {
  int count = 0;
  driver.device_count(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice other = 0;
    driver.device(&other, ordinal);
    if (other == own || name_device(other).uuid_hash != peer.uuid_hash) continue;
    int reachable = 0;
    driver.can_access_peer(&reachable, own, other);
    if (reachable == 0) return {.reachable = false};
    // Of the links between GPUs, only NVLink carries atomics.
    int atomics = 0;
    int rank = 0;
    driver.peer_attribute(&atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, own, other);
    driver.peer_attribute(&rank, CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, own, other);
    return {.nvlink = atomics != 0, .performance_rank = rank};
  }
  return {};
}

}  // namespace pmpiaccel::gpu
