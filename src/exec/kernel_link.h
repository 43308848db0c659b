// What the links for our own kernels share.
#pragma once

#include "exec/link.h"
#include "kernels/launches.h"

namespace pmpiaccel::exec {

struct KernelLink : Link {
  // The same on every rank, apart from `rank`.
  kernels::Group group(const Turn& turn, unsigned rank, std::uint64_t scratch_bytes) const;

  gpu::Workspace* workspace = nullptr;  // null on a rank without a GPU
  unsigned threads = 0;

 protected:
  // Readies the workspace and the kernels, and learns every rank's handle. Sets `failure` if a rank
  // fails.
  Task prepare(Lane& lane);
  // Called by `prepare`, for what the link needs of the workspace to itself.
  virtual void reserve() {}
  // Maps these ranks' workspaces. Sets `failure` if a rank fails.
  Task import(Lane& lane, const std::vector<Member>& members, std::vector<int> ranks);
  // Of a rank that was imported, or this one.
  kernels::Peer peer(int node_rank) const {
    return {workspaces_[node_rank], static_cast<unsigned>(node_rank)};
  }

 private:
  struct Offer {
    CUipcMemHandle workspace;
    unsigned blocks = kernels::kMaxBlocks;
    unsigned threads = kernels::kMaxThreads;
  };

  std::vector<Offer> offers_;
  unsigned max_blocks_ = 0;
  std::vector<std::shared_ptr<const gpu::ImportedMemory>> imports_;
  std::vector<kernels::Address> workspaces_;  // by node rank
};

}  // namespace pmpiaccel::exec
