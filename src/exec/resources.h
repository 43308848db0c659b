#pragma once

#include <optional>

#include "exec/nccl_link.h"
#include "exec/node.h"
#include "exec/ring_link.h"
#include "gpu/context.h"
#include "gpu/pinned_pool.h"

namespace pmpiaccel::exec {

// All that a process's calls share. Later members depend on earlier ones.
struct Resources {
  std::optional<Node> node;
  gpu::Contexts contexts;
  gpu::PinnedPool pinned;
  Links<RingLink> rings;
  Links<NcclLink> nccl;

  // The latest ring launch of this process.
  struct {
    std::shared_ptr<gpu::Context> context;
    kernels::Stamp epoch = 0;
  } last_ring;
};

}  // namespace pmpiaccel::exec
