#pragma once

#include "exec/link.h"

namespace pmpiaccel::exec {

// A rank's place in a ring, and its neighbours' workspaces.
struct RingLink : Link {
  static constexpr std::size_t kMaxLinks = 4096;
  static constexpr std::ptrdiff_t kMaxIdle = 8;

  Task establish(Lane& lane, const std::vector<Member>& members, bool has_room);

  void launch(std::uintptr_t to, std::uintptr_t from, std::uint64_t bytes,
              kernels::Reduction reduction, kernels::Stamp epoch) const;

  gpu::Workspace* workspace = nullptr;

 private:
  kernels::RingArgs args_{};
  unsigned max_blocks_ = 0;
  std::shared_ptr<const gpu::ImportedMemory> next_;
  std::shared_ptr<const gpu::ImportedMemory> previous_;
};

}  // namespace pmpiaccel::exec
