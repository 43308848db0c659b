// Lets a leader run kernels on other ranks' memory: those on its GPU, or on its node. Apart from
// `claim`, all of this is for the call whose turn it is.
#pragma once

#include <array>
#include <optional>

#include "exec/operands.h"
#include "exec/turn.h"
#include "gpu/imports.h"
#include "plan/selector.h"

namespace pmpiaccel::exec {

// Before the vote: shows where the call's buffers are.
void claim(NodeLane& lane, const plan::Call& call, const Operands& operands);

class SharedGpu {
 public:
  explicit SharedGpu(std::optional<std::int64_t> map_budget_bytes) : imports_(map_budget_bytes) {}

  struct Meeting {
    const Lanes& lanes;
    gpu::Context* context;
    std::int64_t largest;
    bool has_bytes;
    bool in_scratch;       // the ranks show their scratch, and not their buffers
    plan::RankSet mapped;  // whose memory this rank works on, its own included
    bool shows;            // whether another rank works on this one's
    int sole_leader = -1;  // if there is one for all
  };

  // For a sole leader of buffers: true if it has them all mapped from earlier calls. It then skips
  // `meet`.
  bool knows_all(const Meeting& meeting);
  // Leaves `failure` null, on all ranks, if everything is mapped. From a sole leader of buffers,
  // the others hear so only in `return_buffers`, which saves a message.
  Task meet(Meeting meeting, plan::Reason& failure);
  // `kernel` ends when the leader's has.
  Task return_buffers(NodeLane& lane, Task kernel);
  void unmap_all() { imports_.clear(); }

  // A leader's launches, on the memory of the last meeting.
  void reduce(const plan::SharedReduce& step, kernels::Reduction reduction) const;
  void scatter(const plan::Call& call, kernels::Reduction reduction) const;
  void exchange(const NodeLane& lane, plan::RankSet senders, bool in_place) const;
  void transpose(const NodeLane& lane, const plan::SharedTranspose& step) const;

 private:
  struct Mapped {
    kernels::Address send;
    kernels::Address recv;

    kernels::Address at(plan::Place place) const {
      return (place.role == plan::Role::send ? send : recv) + place.offset;
    }
  };

  bool show(const Meeting& meeting);
  bool show(const Meeting& meeting, const Claim::Buffer& buffer, gpu::Allocation& shown);
  void follow_withdrawals(const NodeLane& lane);
  bool map_all(const Meeting& meeting, bool from_desks);

  gpu::Exports exports_;
  gpu::Imports imports_;
  gpu::Workspace* workspace_ = nullptr;
  std::array<Mapped, kernels::kMaxSharedRanks> mapped_{};
  bool skipped_meeting_ = false;
};

// Reduces `sources` into each of `targets`, in one launch.
void launch_reduce(gpu::Workspace& workspace, std::span<const kernels::Address> sources,
                   std::span<const kernels::Address> targets, std::uint64_t bytes,
                   kernels::Reduction reduction);

// Leaves `ok` false if they can't be loaded.
Task load_kernels(gpu::Context& context, bool& ok);

}  // namespace pmpiaccel::exec
