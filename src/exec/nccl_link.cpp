#include "exec/nccl_link.h"

#include <algorithm>
#include <bit>

#include "base/hash.h"
#include "exec/threads.h"

namespace pmpiaccel::exec {
namespace {

bool is_in_communicator(const gpu::Endpoint& endpoint) {
  return endpoint.context_id != 0 && !endpoint.stands_by;
}

}  // namespace

int NcclLink::nccl_rank(const Lane& lane, int rank) const {
  const gpu::Endpoint process{lane.world_rank(rank), lane.members()[rank]};
  return static_cast<int>(std::ranges::lower_bound(joined_, process) - joined_.begin());
}

bool NcclLink::is_first(Use use, std::span<const gpu::NcclMessage> messages) {
  bool first = false;
  for (const gpu::NcclMessage& message : messages) {
    first |= launched_.insert(hash_of(index_of(use), message.peer)).second;
  }
  return first;
}

bool NcclLink::is_first(Use use, std::optional<kernels::Reduction> reduction, std::size_t bytes) {
  const int arithmetic = reduction ? std::bit_cast<std::uint16_t>(*reduction) : -1;
  return launched_.insert(hash_of(index_of(use), arithmetic, std::bit_width(bytes))).second;
}

// Finds out all that can go wrong on one rank alone, before any rank waits inside NCCL.
Task NcclLink::prepare(Lane& lane, bool joins) {
  // NCCL goes through the CUDA runtime, which would switch to the primary context.
  bool ok = !joins || succeeds(LogLevel::info, "NCCL", &complaint, [&] {
    if (!context->is_primary()) throw Error("the buffers are not in a primary context");
    context->workspace();  // an exchange in place needs its scratch
  });
  co_await lane.agree(ok);
  if (!ok) {
    failure = plan::kUnfitForNccl;
    co_return;
  }
  if (joins)
    co_await succeeds_elsewhere(LogLevel::info, "NCCL", &complaint, [] { gpu::load_nccl(); }, ok);
  co_await lane.agree(ok);
  if (!ok) failure = plan::kNoNccl;
}

Task NcclLink::establish(Lane& lane, const std::vector<Member>& members) {
  const bool joins = is_in_communicator(members[lane.rank()].endpoint);
  co_await prepare(lane, joins);
  if (failure != nullptr) co_return;
  std::ranges::copy_if(endpoints, std::back_inserter(joined_), is_in_communicator);
  struct {
    ncclUniqueId id;
    bool missing;
  } invitation{};
  if (joins && nccl_rank(lane, lane.rank()) == 0) {
    invitation.missing =
        !succeeds(LogLevel::warn, "NCCL", &complaint, [&] { invitation.id = gpu::new_nccl_id(); });
  }
  co_await lane.unite(invitation);
  failure = plan::kNcclFailed;
  if (!invitation.missing) co_await create(lane, joins, invitation.id);
}

// NCCL would wait for ever for a peer that has given up, so the ranks keep asking each other.
Task NcclLink::create(Lane& lane, bool joins, const ncclUniqueId& unique_id) {
  std::future<std::unique_ptr<gpu::NcclCommunicator>> created;
  if (joins) {
    created = offload([ref = context->ref(), unique_id, ranks = std::ssize(joined_),
                       rank = nccl_rank(lane, lane.rank())] {
      return std::make_unique<gpu::NcclCommunicator>(ref, unique_id, ranks, rank);
    });
  }
  struct {
    bool waiting;
    bool failed;
  } state{.waiting = true};
  while (state.waiting && !state.failed) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    co_await until([&] {
      return !created.valid() || is_ready(created) || std::chrono::steady_clock::now() > deadline;
    });
    if (created.valid() && is_ready(created)) {
      state.failed =
          !succeeds(LogLevel::warn, "NCCL", &complaint, [&] { communicator = created.get(); });
    }
    state.waiting = created.valid();
    co_await lane.unite(state);
  }
  if (state.failed) {
    communicator.reset();
  } else {
    failure = nullptr;
  }
}

}  // namespace pmpiaccel::exec
