#pragma once

#include <unordered_set>

#include "exec/link.h"
#include "gpu/nccl.h"

namespace pmpiaccel::exec {

// An NCCL communicator over the members that have a GPU and don't stand by, in the order of their
// endpoints.
struct NcclLink : Link {
  // Each can take hundreds of megabytes of device memory.
  static constexpr std::size_t kMaxLinks = 8;
  static constexpr std::ptrdiff_t kMaxIdle = 2;

  Task establish(Lane& lane, const std::vector<Member>& members) override;
  int nccl_rank(const Lane& lane, int rank) const;

  // NCCL connects to a peer at its first message, and for a collective when it first picks an
  // algorithm, which goes by the function, the reduction and the size. These are for the call whose
  // turn it is. They take note of a launch, and return whether it is the first of its kind.
  enum class Use : std::uint8_t { send, receive, allreduce, rooted_parts, even_parts };
  bool is_first(Use use, std::span<const gpu::NcclMessage> messages);
  bool is_first(Use use, std::optional<kernels::Reduction> reduction, std::size_t bytes);

  std::unique_ptr<gpu::NcclCommunicator> communicator;  // null on a rank that is not in it

 private:
  Task prepare(Lane& lane, bool joins);
  Task create(Lane& lane, bool joins, const ncclUniqueId& unique_id);

  std::vector<gpu::Endpoint> joined_;
  std::unordered_set<std::uint64_t> launched_;
};

}  // namespace pmpiaccel::exec
