#include "gpu/exports.h"

#include <algorithm>

#include "base/log.h"
#include "gpu/pointers.h"
#include "gpu/workspace.h"

namespace pmpiaccel::gpu {
namespace {

Allocation allocation_at(std::uint64_t id, std::uintptr_t address) {
  const Range range = allocation_range(address);
  Allocation allocation{.id = id};
  allocation.base = range.begin;
  allocation.bytes = range.end - range.begin;
  return allocation;
}

}  // namespace

std::optional<Allocation> Exports::offer(const ContextRef& context, std::uint64_t id,
                                         std::uintptr_t address, bool at_once) {
  constexpr std::uint64_t kOffersPerSweep = 4096;
  auto found = entries_.find(id);
  const bool is_new = found == entries_.end();
  // A new allocation may lie where a freed one did, which peers must unmap first.
  if (is_new || ++offers_ % kOffersPerSweep == 0) {
    withdraw_freed();
    if (is_new && make_room()) entries_[id].allocation = allocation_at(id, address);
    found = entries_.find(id);
    if (found == entries_.end()) return std::nullopt;
  }

  Entry& entry = found->second;
  entry.used = now_;
  if (entry.state == State::seen && (at_once || !is_new)) {
    try {
      entry.allocation.handle = export_memory(context, entry.allocation.base);
      entry.state = State::exported;
    } catch (const Error& error) {
      log(LogLevel::info, "can't export a buffer: {}", error.what());
      entry.state = State::refused;
    }
  }
  return entry.state == State::exported ? std::optional(entry.allocation) : std::nullopt;
}

std::size_t Exports::list_ids(std::span<std::uint64_t, kCapacity> ids) const {
  std::ranges::transform(entries_, ids.begin(), [](const auto& entry) { return entry.first; });
  return entries_.size();
}

void Exports::withdraw_freed() {
  withdrawals_ += std::erase_if(entries_, [](const auto& entry) {
    return locate(entry.second.allocation.base).buffer_id != entry.first;
  });
}

bool Exports::make_room() {
  if (entries_.size() < kCapacity) return true;
  const auto oldest =
      std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.used; });
  if (now_ - oldest->second.used < kMappingIdleTime) return false;
  entries_.erase(oldest);
  ++withdrawals_;
  return true;
}

}  // namespace pmpiaccel::gpu
