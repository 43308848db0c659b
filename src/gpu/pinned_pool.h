// Host memory for staging, kept pinned between calls.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/mapping.h"
#include "gpu/handles.h"

namespace pmpiaccel::gpu {

class Context;

// Pins whole pages for all contexts, on the NUMA domain of this one's GPU. Empty if the driver
// refuses; copies still work then, only slower.
HostRegistration try_to_pin(const Context& context, void* memory, std::size_t bytes);

class PinnedPool {
  struct Block {
    Mapping memory;
    ContextRef context;
    int numa_domain = -1;
    HostRegistration registration;
  };
  // Small leases share a block, so that many pending messages take few pages and registrations.
  struct Piece {
    std::shared_ptr<Block> block;
    std::byte* data = nullptr;
  };

 public:
  static constexpr std::size_t kBudgetBytes = std::size_t{512} << 20;

  // Past the budget it is pageable memory: a nonblocking call can't wait for another's block.
  class Lease {
   public:
    // Also pageable without a context.
    Lease(PinnedPool& pool, const Context* context, std::size_t bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    std::byte* data() const { return piece_.block ? piece_.data : block_.memory.data(); }

   private:
    PinnedPool& pool_;
    Piece piece_;
    Block block_;
  };

 private:
  Block take(const Context& context, std::size_t bytes);
  void give_back(Block block);
  Piece take_piece(const Context& context);
  void give_back(Piece piece);

  std::mutex mutex_;
  std::multimap<std::size_t, Block> idle_;
  std::vector<Piece> idle_pieces_;  // their blocks count as lent
  std::size_t idle_bytes_ = 0;
  std::size_t lent_bytes_ = 0;
};

}  // namespace pmpiaccel::gpu
