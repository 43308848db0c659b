// Virtual memory management: address ranges, physical chunks and mappings between them.
#include <span>

#include "driver/machine.h"
#include "driver/memory.h"

using namespace sim;

namespace {

constexpr std::size_t kGranularity = 2 << 20;

struct Range {
  static constexpr const char* kName = "address range";
  std::shared_ptr<Reservation> reservation;
};

struct Chunk {
  static constexpr const char* kName = "physical allocation";
  std::shared_ptr<Physical> memory;
  std::once_flag poisoned;
};

auto& ranges() { return immortal<Handles<Address, Range>>(); }
auto& chunks() { return immortal<Handles<CUmemGenericAllocationHandle, Chunk>>(); }

int gpu_at(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
  return machine().gpu_of(location.id);
}

std::shared_ptr<Reservation> reservation_holding(Address start, std::size_t bytes) {
  for (const auto& range : ranges().all()) {
    const Reservation& held = *range->reservation;
    if (start >= held.start && start + bytes <= held.start + held.bytes) return range->reservation;
  }
  throw Refusal{CUDA_ERROR_INVALID_VALUE};
}

// Refuses a range that is not a run of whole mappings.
std::vector<AllocationPtr> mappings_in(Address start, std::size_t bytes) {
  std::vector<AllocationPtr> mappings;
  for (Address at = start; at != start + bytes; at += mappings.back()->bytes) {
    mappings.push_back(allocation_starting_at(at));
    require(mappings.back()->kind == Kind::vmm && at + mappings.back()->bytes <= start + bytes);
  }
  return mappings;
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return api(__func__, [&] {
    gpu_at(output(properties).location);
    output(granularity) = kGranularity;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment,
                             CUdeviceptr /*hint*/, unsigned long long flags) {
  return api(__func__, [&] {
    require(bytes > 0 && bytes % kGranularity == 0 && flags == 0);
    require(bytes < alias_offset(), CUDA_ERROR_OUT_OF_MEMORY);
    const auto reservation =
        std::make_shared<Reservation>(bytes, std::max(alignment, kGranularity));
    output(address) = ranges().add(std::make_shared<Range>(Range{reservation}), reservation->start);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return api(__func__, [&] {
    const auto range = ranges().find(address);
    // Each mapping that is left holds the reservation too.
    require(range && range->reservation->bytes == bytes && range->reservation.use_count() == 1);
    ranges().take(address);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return api(__func__, [&] {
    require(bytes > 0 && bytes % kGranularity == 0 && flags == 0);
    require(output(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
    const auto chunk = std::make_shared<Chunk>();
    chunk->memory = std::make_shared<Physical>(gpu_at(properties->location), bytes);
    output(handle) = chunks().add(chunk, next_id());
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return api(__func__, [&] { chunks().take(handle); });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return api(__func__, [&] {
    const auto chunk = chunks().at(handle);
    require(address % kGranularity == 0 && offset == 0 && flags == 0);
    require(bytes == chunk->memory->bytes, CUDA_ERROR_NOT_SUPPORTED);
    const auto mapped = std::make_shared<Allocation>(
        Kind::vmm, bytes, machine().device_of(chunk->memory->gpu), nullptr);
    mapped->base = address;
    mapped->physical = chunk->memory;
    mapped->reservation = reservation_holding(address, bytes);
    require(enter(mapped));
    mapped->mapping.emplace(address + alias_offset(), bytes, chunk->memory->file.number());
    std::call_once(chunk->poisoned, poison, mapped->view(address), bytes);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return api(__func__, [&] {
    for (const AllocationPtr& mapped : mappings_in(address, bytes)) forget(*mapped);
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* grants,
                        size_t count) {
  return api(__func__, [&] {
    require(grants && count > 0);
    for (const AllocationPtr& mapped : mappings_in(address, bytes)) {
      for (const CUmemAccessDesc& grant : std::span(grants, count)) {
        const int user = gpu_at(grant.location);
        const int owner = mapped->physical->gpu;
        require(user == owner || machine().link(user, owner) != Link::none,
                CUDA_ERROR_INVALID_DEVICE);
        const std::uint64_t bit = std::uint64_t{1} << grant.location.id;
        mapped->access &= ~bit;
        if (grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) mapped->access |= bit;
      }
    }
  });
}
