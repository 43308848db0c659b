#pragma once

#include <optional>

#include "base/settings.h"
#include "exec/mesh_link.h"
#include "exec/nccl_link.h"
#include "exec/network.h"
#include "exec/node.h"
#include "exec/reservation.h"
#include "exec/ring_link.h"
#include "exec/shared_gpu.h"
#include "exec/survey_link.h"
#include "exec/watchdog.h"
#include "gpu/context.h"
#include "gpu/pinned_pool.h"

namespace pmpiaccel::exec {

// All that a process's calls share. Later members depend on earlier ones.
struct Resources {
  explicit Resources(const Settings& settings)
      : contexts(settings.scratch_bytes), shared_gpu(settings.map_budget_bytes) {
    if (settings.timeout) watchdog.emplace(*settings.timeout);
  }

  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources() { share_log(nullptr); }

  Links& links_of(std::size_t kind) { return links[std::min(kind, links.size() - 1)]; }
  void release_links(Lane& lane) {
    for (std::size_t kind = 0; kind < plan::kLinkKinds; ++kind)
      links_of(kind).release(lane.links[kind]);
  }

  std::optional<Watchdog> watchdog;
  std::optional<Node> node;
  gpu::Contexts contexts;
  gpu::PinnedPool pinned;
  std::optional<Network> network;  // in a job on several nodes
  OpenStamps open_stamps;
  SharedGpu shared_gpu;
  // In the order of plan::Facility. Both kinds of NCCL communicator count against one limit.
  std::array<Links, plan::kLinkKinds - 1> links{Links::of<SurveyLink>(), Links::of<RingLink>(),
                                                Links::of<MeshLink>(), Links::of<NcclLink>()};
  // Where this process last launched a kernel that waits for peers.
  std::shared_ptr<gpu::Context> last_launched;
};

}  // namespace pmpiaccel::exec
