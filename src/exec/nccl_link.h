#pragma once

#include "exec/link.h"
#include "gpu/nccl.h"

namespace pmpiaccel::exec {

// An NCCL communicator over the members that have a GPU, in the order of their node ranks.
struct NcclLink : Link {
  static constexpr plan::Facility kFacility = plan::Facility::nccl;
  // Each can take hundreds of megabytes of device memory.
  static constexpr std::size_t kMaxLinks = 8;
  static constexpr std::ptrdiff_t kMaxIdle = 2;

  Task establish(Lane& lane, const std::vector<Member>& members) override;

  int nccl_rank(int node_rank) const;

  std::unique_ptr<gpu::NcclCommunicator> communicator;  // null on a rank without a GPU

 private:
  Task prepare(Lane& lane);

  std::vector<int> node_ranks_;
};

}  // namespace pmpiaccel::exec
