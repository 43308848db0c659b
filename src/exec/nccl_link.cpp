#include "exec/nccl_link.h"

#include "exec/threads.h"

namespace pmpiaccel::exec {

int NcclLink::nccl_rank(int node_rank) const {
  return static_cast<int>(std::ranges::lower_bound(node_ranks_, node_rank) - node_ranks_.begin());
}

// Finds out all that can go wrong on one rank alone, before any rank waits inside NCCL.
Task NcclLink::prepare(Lane& lane) {
  // NCCL goes through the CUDA runtime, which would switch to the primary context.
  bool ok = !context || succeeds(LogLevel::info, "NCCL", [&] {
    if (!context->is_primary()) throw Error("the buffers are not in a primary context");
    context->workspace();  // an exchange in place needs its scratch
  });
  co_await lane.agree(ok);
  if (!ok) {
    failure = "a rank's CUDA context doesn't suit NCCL, or its GPU is full";
    co_return;
  }

  if (context) {
    std::future<void> loaded = offload(gpu::load_nccl);
    co_await until([&] { return is_ready(loaded); });
    ok = succeeds(LogLevel::info, "NCCL", [&] { loaded.get(); });
  }
  co_await lane.agree(ok);
  if (!ok) failure = "a rank has no NCCL 2.14 or later";
}

Task NcclLink::establish(Lane& lane, const std::vector<Member>& members) {
  co_await prepare(lane);
  if (failure != nullptr) co_return;
  failure = "NCCL's set-up failed";

  for (const gpu::Endpoint& endpoint : endpoints) {
    if (endpoint.context_id != 0) node_ranks_.push_back(endpoint.node_rank);
  }
  const auto root =
      std::ranges::find(members, node_ranks_.front(),
                        [](const Member& member) { return member.endpoint.node_rank; }) -
      members.begin();
  ncclUniqueId unique_id{};
  bool ok = lane.rank() != root ||
            succeeds(LogLevel::warn, "NCCL", [&] { unique_id = gpu::new_nccl_id(); });
  co_await lane.agree(ok);
  if (!ok) co_return;
  std::vector<ncclUniqueId> ids;
  co_await lane.all_gather(unique_id, ids);

  if (context) {
    auto create = [ref = context->ref(), shared_id = ids[root], ranks = std::ssize(node_ranks_),
                   rank = nccl_rank(lane.node().rank())] {
      return std::make_unique<gpu::NcclCommunicator>(ref, shared_id, ranks, rank);
    };
    auto created = offload(create);
    // NCCL would wait for ever for a peer that has given up.
    co_await until([&] {
      lane.node().throw_if_broken();
      return is_ready(created) || lane.peer_has_declined();
    });
    ok = is_ready(created) &&
         succeeds(LogLevel::warn, "NCCL", [&] { communicator = created.get(); });
  }
  co_await lane.agree(ok);
  if (ok) {
    failure = nullptr;
  } else {
    communicator.reset();
  }
}

}  // namespace pmpiaccel::exec
