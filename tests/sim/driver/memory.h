// Every piece of memory that the driver knows, by address.
#pragma once

#include <optional>

#include "driver/context.h"
#include "driver/pages.h"

namespace sim {

enum class Kind { device, pool, vmm, imported, managed, pinned, registered };

struct Allocation {
  Allocation(Kind own_kind, std::size_t size, CUdevice own_device, std::shared_ptr<Context> owner)
      : kind(own_kind), bytes(size), device(own_device), context(std::move(owner)) {}
  ~Allocation();

  // Finds an address and maps `descriptor` there. The end is as near to a guard page as the
  // alignment allows.
  void place(int descriptor);

  bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
  bool host_can_touch() const { return on_host() || kind == Kind::managed; }
  bool reachable_from(Context& user) const;
  // Where the simulator finds the byte at `address`.
  unsigned char* view(Address address) const {
    return reinterpret_cast<unsigned char*>(address + (host_can_touch() ? 0 : alias_offset()));
  }

  const Kind kind;
  const std::size_t bytes;
  const CUdevice device;
  const std::shared_ptr<Context> context;  // null for pool and VMM memory
  const std::uint64_t id = next_id();
  Address base = 0;
  bool portable = true;                   // registered memory: whether all contexts know it
  std::atomic<std::uint64_t> access = 0;  // VMM memory: a bit for each device that may use it
  FileTicket origin{};                    // imported memory: what the handle named
  int origin_gpu = 0;                     // imported memory
  std::atomic<unsigned> opened = 1;       // imported memory
  std::optional<Charge> managed_charge;
  std::shared_ptr<Physical> physical;
  std::shared_ptr<Reservation> reservation;
  std::optional<Mapping> mapping;
};

using AllocationPtr = std::shared_ptr<Allocation>;

// Makes and enters new, poisoned memory of any kind but VMM, imported and registered.
Address allocate(Kind kind, std::size_t bytes, const std::shared_ptr<Context>& context);

// Returns false if the range overlaps a known one.
bool enter(const AllocationPtr& allocation);
void forget(const Allocation& allocation);
std::vector<AllocationPtr> all_allocations();

// Null for memory that the driver doesn't know.
AllocationPtr allocation_at(Address address);
// Refuses anything but the start of an allocation.
AllocationPtr allocation_starting_at(Address address);
// As allocation_at, but refuses a range that leaves its allocation or a run of VMM chunks.
AllocationPtr allocation_holding(Address address, std::size_t bytes);

// Whether the exporter of imported memory has freed it.
bool is_orphan(const Allocation& imported);

CUmemoryPool default_pool(CUdevice device);

}  // namespace sim
