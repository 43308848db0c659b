// Lets the leader of the ranks on one GPU run a kernel on everyone's memory. All of this is for the
// call whose turn it is.
#pragma once

#include <array>

#include "exec/lane.h"
#include "exec/operands.h"
#include "gpu/imports.h"
#include "plan/selector.h"

namespace pmpiaccel::exec {

class SharedGpu {
 public:
  explicit SharedGpu(std::optional<std::int64_t> map_budget_bytes) : imports_(map_budget_bytes) {}

  struct Meeting {
    Lane& lane;
    const plan::Call& call;
    const Operands& operands;
    const plan::Tally& tally;
    bool in_scratch;  // the ranks show their scratch, and not their buffers
  };
  // Leaves `failure` null, on all ranks, if the leader has mapped everything. If that is their
  // buffers, the others hear so only at its plan::ReturnBuffers, which saves a message before the
  // launch and one after.
  Task meet(Meeting meeting, plan::Reason& failure);

  void unmap_all() { imports_.clear(); }

  // The leader's launches, on the memory of the last meeting.
  void reduce(const Lane& lane, plan::Region region, kernels::Reduction reduction) const;
  void exchange(const Lane& lane, bool in_place) const;
  void transpose(const Lane& lane, const plan::SharedTranspose& step) const;

 private:
  struct Mapped {
    kernels::Address send;
    kernels::Address recv;
  };

  // Small enough for one note.
  struct Offer {
    struct Buffer {
      std::uint64_t allocation_id;  // 0 for the leader's own, and for one without bytes
      std::uintptr_t offset;        // in that allocation, or else the address
    };
    Buffer send;
    Buffer recv;
    bool complete;
  };

  Offer offer_scratch(const Meeting& meeting, Desk& desk);
  Offer offer_buffers(const Meeting& meeting, Desk& desk);
  std::optional<Offer::Buffer> offer_buffer(const Meeting& meeting, const plan::Buffer& layout,
                                            const Operands::Buffer& buffer, gpu::Allocation& shown);
  bool map_all(const Meeting& meeting);

  std::vector<Offer> offers_;
  gpu::Exports exports_;
  gpu::Imports imports_;
  gpu::Workspace* workspace_ = nullptr;
  std::array<Mapped, kernels::kMaxSharedRanks> mapped_{};
};

}  // namespace pmpiaccel::exec
