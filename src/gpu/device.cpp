#include "gpu/device.h"

#include "base/hash.h"
#include "gpu/driver.h"

namespace pmpiaccel::gpu {

DeviceName name_device(CUdevice device) {
  CUuuid uuid{};
  driver.device_uuid(&uuid, device);
  DeviceName name{.uuid_hash = hash_bytes(uuid.bytes, sizeof uuid.bytes) | 1};
  driver.device_bus_id(name.bus_id, static_cast<int>(sizeof name.bus_id) - 1, device);
  return name;
}

int device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  driver.device_attribute(&value, attribute, device);
  return value;
}

int numa_domain_of(CUdevice device) {
  // The first drivers of CUDA 12 don't know this attribute.
  int domain = -1;
  const CUresult result =
      driver.device_attribute.unchecked(&domain, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device);
  return result == CUDA_SUCCESS ? domain : -1;
}

std::vector<VisibleDevice> visible_devices() {
  int count = 0;
  driver.device_count(&count);
  std::vector<VisibleDevice> devices(count);
  for (int ordinal = 0; auto& [device, name] : devices) {
    driver.device(&device, ordinal++);
    name = name_device(device);
  }
  return devices;
}

PeerFacts peer_facts(CUdevice from, CUdevice to) {
  int reachable = 0;
  driver.can_access_peer(&reachable, from, to);
  if (reachable == 0) return {.reachable = false};
  // Of the links between GPUs, only NVLink carries atomics.
  int atomics = 0;
  int rank = 0;
  driver.peer_attribute(&atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, from, to);
  driver.peer_attribute(&rank, CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, from, to);
  return {.nvlink = atomics != 0, .performance_rank = rank};
}

}  // namespace pmpiaccel::gpu
