#include "driver/memory.h"

#include <shared_mutex>

#include "driver/machine.h"

namespace sim {
namespace {

// The least that CUDA promises.
constexpr std::size_t kAlignment = 256;

struct Table {
  std::shared_mutex mutex;
  std::map<Address, AllocationPtr> by_base;
};

}  // namespace

Allocation::~Allocation() {
  if (!mapping || kind == Kind::imported) return;
  // Guard pages can't cover the slack round an allocation, so its poison is checked instead.
  const unsigned char* start = view(base);
  if (!is_poison(mapping->start, start) ||
      !is_poison(start + bytes, mapping->start + mapping->bytes)) {
    die("something wrote just outside the %zu bytes at %#lx", bytes, base);
  }
}

void Allocation::place(int descriptor) {
  reservation = std::make_shared<Reservation>(round_up(bytes, page_bytes()), page_bytes());
  base = reservation->start + reservation->bytes - round_up(bytes, kAlignment);
  mapping.emplace(reinterpret_cast<Address>(view(reservation->start)), reservation->bytes,
                  descriptor);
}

bool Allocation::reachable_from(Context& user) const {
  switch (kind) {
    case Kind::device:
      return context.get() == &user || user.has_peer(*context);
    case Kind::pool:
      return device == user.device;
    case Kind::vmm:
      return (access >> user.device & 1) != 0;
    case Kind::imported:
      return context.get() == &user;
    default:
      return portable || context.get() == &user;
  }
}

Address allocate(Kind kind, std::size_t bytes, const std::shared_ptr<Context>& context) {
  require(bytes > 0);
  require(bytes < alias_offset(), CUDA_ERROR_OUT_OF_MEMORY);
  const int gpu = machine().gpu_of(context->device);
  const auto allocation = std::make_shared<Allocation>(kind, bytes, context->device,
                                                       kind == Kind::pool ? nullptr : context);
  if (kind == Kind::managed) allocation->managed_charge.emplace(gpu, bytes);
  if (!allocation->host_can_touch()) allocation->physical = std::make_shared<Physical>(gpu, bytes);
  allocation->place(allocation->physical ? allocation->physical->file.number() : -1);
  poison(allocation->view(allocation->reservation->start), allocation->reservation->bytes);
  require(enter(allocation), CUDA_ERROR_OUT_OF_MEMORY);
  return allocation->base;
}

bool enter(const AllocationPtr& allocation) {
  auto& table = immortal<Table>();
  const std::lock_guard lock(table.mutex);
  const auto after = table.by_base.lower_bound(allocation->base + allocation->bytes);
  if (after != table.by_base.begin()) {
    const Allocation& before = *std::prev(after)->second;
    if (before.base + before.bytes > allocation->base) return false;
  }
  table.by_base[allocation->base] = allocation;
  return true;
}

void forget(const Allocation& allocation) {
  auto& table = immortal<Table>();
  const std::lock_guard lock(table.mutex);
  table.by_base.erase(allocation.base);
}

std::vector<AllocationPtr> all_allocations() {
  auto& table = immortal<Table>();
  const std::shared_lock lock(table.mutex);
  std::vector<AllocationPtr> all;
  all.reserve(table.by_base.size());
  for (const auto& entry : table.by_base) all.push_back(entry.second);
  return all;
}

AllocationPtr allocation_at(Address address) {
  auto& table = immortal<Table>();
  const std::shared_lock lock(table.mutex);
  const auto after = table.by_base.upper_bound(address);
  if (after == table.by_base.begin()) return nullptr;
  const AllocationPtr& found = std::prev(after)->second;
  return address - found->base < found->bytes ? found : nullptr;
}

AllocationPtr allocation_starting_at(Address address) {
  AllocationPtr found = allocation_at(address);
  require(found && found->base == address);
  return found;
}

AllocationPtr allocation_holding(Address address, std::size_t bytes) {
  AllocationPtr first = allocation_at(address);
  for (AllocationPtr piece = first; piece;) {
    require(piece->kind != Kind::vmm || piece->access != 0);
    const Address end = piece->base + piece->bytes;
    if (bytes <= end - address) break;
    piece = allocation_at(end);
    require(piece && piece->kind == Kind::vmm && first->kind == Kind::vmm);
  }
  return first;
}

bool is_orphan(const Allocation& imported) { return !Descriptor::redeem(imported.origin).valid(); }

CUmemoryPool default_pool(CUdevice device) {
  return reinterpret_cast<CUmemoryPool>(0x52'0000'0000'0000U + machine().gpu_of(device));
}

}  // namespace sim
