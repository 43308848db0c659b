#include "gpu/pinned_pool.h"

#include <algorithm>
#include <bit>

#include "base/sizes.h"
#include "gpu/context.h"

namespace pmpiaccel::gpu {
namespace {

constexpr std::size_t kPieceBytes = 512;

// Four sizes to each doubling: few enough to be reused, and at most a quarter is wasted.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 4, 16 << 10);
  return round_up(bytes, step);
}

}  // namespace

HostRegistration try_to_pin(const Context& context, void* memory, std::size_t bytes) {
  prefer_numa_domain(memory, bytes, context.numa_domain());
  const Current current(context.ref());
  const CUresult result = driver.register_host.unchecked(
      memory, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  return result == CUDA_SUCCESS ? HostRegistration(context.ref(), memory) : HostRegistration();
}

PinnedPool::Lease::Lease(PinnedPool& pool, const Context* context, std::size_t bytes)
    : pool_(pool) {
  if (context == nullptr) {
    block_.memory = Mapping(bytes);
    return;
  }
  if (bytes <= kPieceBytes) {
    piece_ = pool.take_piece(*context);
  } else {
    block_ = pool.take(*context, block_size(bytes));
  }
}

PinnedPool::Lease::~Lease() {
  piece_.block ? pool_.give_back(std::move(piece_)) : pool_.give_back(std::move(block_));
}

PinnedPool::Piece PinnedPool::take_piece(const Context& context) {
  std::unique_lock lock(mutex_);
  while (!idle_pieces_.empty()) {
    Piece piece = std::move(idle_pieces_.back());
    idle_pieces_.pop_back();
    if (piece.block->context.alive()) return piece;
    // A reset has unpinned it.
    if (piece.block.use_count() == 1) lent_bytes_ -= piece.block->memory.size();
  }
  lock.unlock();
  const auto block = std::make_shared<Block>(take(context, block_size(kPieceBytes)));
  if (!block->registration) return {block, block->memory.data()};
  lock.lock();
  for (std::size_t at = kPieceBytes; at + kPieceBytes <= block->memory.size(); at += kPieceBytes)
    idle_pieces_.push_back({block, block->memory.data() + at});
  return {block, block->memory.data()};
}

void PinnedPool::give_back(Piece piece) {
  if (!piece.block->registration) return;
  const std::scoped_lock lock(mutex_);
  idle_pieces_.push_back(std::move(piece));
}

PinnedPool::Block PinnedPool::take(const Context& context, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto remove = [this](auto entry) {
    idle_bytes_ -= entry->first;
    return std::move(idle_.extract(entry).mapped());
  };
  for (auto fit = idle_.lower_bound(bytes); fit != idle_.end() && fit->first <= 2 * bytes;) {
    const auto candidate = fit++;
    if (candidate->second.numa_domain != context.numa_domain()) continue;
    Block block = remove(candidate);
    if (!block.context.alive()) continue;  // a reset has unpinned it
    lent_bytes_ += block.memory.size();
    return block;
  }

  Block block{
      .memory = Mapping(bytes), .context = context.ref(), .numa_domain = context.numa_domain()};
  if (lent_bytes_ + bytes > kBudgetBytes) return block;
  while (lent_bytes_ + idle_bytes_ + bytes > kBudgetBytes) remove(std::prev(idle_.end()));
  block.registration = try_to_pin(context, block.memory.data(), bytes);
  if (block.registration) lent_bytes_ += bytes;
  return block;
}

void PinnedPool::give_back(Block block) {
  if (!block.registration) return;
  const std::size_t bytes = block.memory.size();
  const std::scoped_lock lock(mutex_);
  lent_bytes_ -= bytes;
  idle_bytes_ += bytes;
  idle_.emplace(bytes, std::move(block));
}

}  // namespace pmpiaccel::gpu
