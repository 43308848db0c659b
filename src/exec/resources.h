#pragma once

#include <optional>

#include "base/settings.h"
#include "exec/mesh_link.h"
#include "exec/nccl_link.h"
#include "exec/node.h"
#include "exec/ring_link.h"
#include "exec/shared_gpu.h"
#include "gpu/context.h"
#include "gpu/pinned_pool.h"

namespace pmpiaccel::exec {

// All that a process's calls share. Later members depend on earlier ones.
struct Resources {
  explicit Resources(const Settings& settings)
      : contexts(settings.scratch_bytes), shared_gpu(settings.map_budget_bytes) {}

  std::optional<Node> node;
  gpu::Contexts contexts;
  gpu::PinnedPool pinned;
  SharedGpu shared_gpu;
  // In the order of plan::Facility.
  std::array<Links, plan::kLinkKinds> links{Links::of<RingLink>(), Links::of<MeshLink>(),
                                            Links::of<NcclLink>()};
  // Where this process last launched a kernel that waits for peers.
  std::shared_ptr<gpu::Context> last_launched;
};

}  // namespace pmpiaccel::exec
