#include "exec/kernel_link.h"

namespace pmpiaccel::exec {

static_assert(plan::kMaxMeshRanks == kernels::kMaxMeshRanks);

kernels::Group KernelLink::group(const Turn& turn, unsigned rank,
                                 std::uint64_t scratch_bytes) const {
  return {.ranks = static_cast<unsigned>(endpoints.size()),
          .rank = rank,
          .node_rank = static_cast<unsigned>(turn.lane().node().rank()),
          .max_blocks = max_blocks_,
          .threads = threads,
          .scratch_bytes = scratch_bytes,
          .epoch = turn.epoch(),
          .all_idle = turn.all_idle()};
}

Task KernelLink::prepare(Lane& lane) {
  if (endpoints.back().node_rank >= static_cast<int>(kernels::kMaxNodeRanks)) {
    failure = plan::kPastWorkspace;
    co_return;
  }
  Offer own{};
  bool ok = true;
  if (context) {
    const auto get_ready = [&] {
      context->load_kernels();
      workspace = &context->workspace();
      // All blocks must be able to run at once.
      own.blocks = std::min(own.blocks, context->kernels().multiprocessors());
      own.threads = context->kernels().max_threads();
      if (endpoints.size() > 1) own.workspace = export_memory(context->ref(), workspace->address());
      reserve();
    };
    co_await succeeds_elsewhere(LogLevel::warn, "the GPU for our kernels", &complaint, get_ready,
                                ok);
  }
  co_await lane.agree(ok);
  if (!ok) {
    failure = plan::kGpuUnprepared;
    co_return;
  }
  co_await lane.all_gather(own, offers_);
  max_blocks_ = std::ranges::min(offers_, {}, &Offer::blocks).blocks;
  threads = std::ranges::min(offers_, {}, &Offer::threads).threads;
}

Task KernelLink::import(Lane& lane, const std::vector<Member>& members, std::vector<int> ranks) {
  workspaces_.resize(endpoints.back().node_rank + 1);
  bool ok = !context || succeeds(LogLevel::warn, "CUDA IPC", &complaint, [&] {
    workspaces_[lane.node().rank()] = workspace->address();
    for (const int rank : ranks) {
      const gpu::Endpoint& other = members[rank].endpoint;
      if (rank == lane.rank() || other.context_id == 0) continue;
      imports_.push_back(workspace->import(other, offers_[rank].workspace));
      workspaces_[other.node_rank] = imports_.back()->get();
    }
  });
  co_await lane.agree(ok);
  offers_.clear();
  if (!ok) {
    imports_.clear();
    failure = plan::kNoIpc;
  }
}

}  // namespace pmpiaccel::exec
