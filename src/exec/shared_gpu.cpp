#include "exec/shared_gpu.h"

#include <algorithm>
#include <bit>
#include <boost/container/static_vector.hpp>

#include "exec/link.h"
#include "kernels/launches.h"

namespace pmpiaccel::exec {
namespace {

static_assert(plan::kMaxSharedRanks == kernels::kMaxSharedRanks);

// A smaller message doesn't repay mapping a buffer that may be freed straight after.
constexpr std::int64_t kMapAtOnceFromBytes = 1 << 20;

unsigned blocks_for(const gpu::Workspace& workspace, std::uint64_t bytes) {
  return workspace.kernels().blocks_for(kernels::parts(bytes, kernels::kPackBytes));
}

// Collects pieces, and launches whenever it is full and at the end.
class Mover {
 public:
  Mover(gpu::Workspace& workspace, bool swaps) : workspace_(workspace) { args_.swaps = swaps; }

  void add(kernels::Address to, kernels::Address from, std::int64_t bytes) {
    if (bytes == 0) return;
    if (args_.pieces == kernels::kMaxPieces) launch();
    total_ += bytes;
    args_.piece[args_.pieces++] = {to, from, total_};
  }

  void launch() {
    if (args_.pieces == 0) return;
    // A warp for each piece at least, so that tiny ones don't queue up.
    args_.launch.blocks =
        blocks_for(workspace_, std::max(total_, args_.pieces * kernels::kWarpBytes));
    workspace_.launch(gpu::Kernel::shared_move, args_, workspace_.kernels().max_threads());
    total_ = args_.pieces = 0;
  }

 private:
  gpu::Workspace& workspace_;
  kernels::SharedMoveArgs args_{};
  std::uint64_t total_ = 0;
};

template <class Visit>
void for_each_in(plan::RankSet set, Visit visit) {
  for (; set != 0; set &= set - 1) visit(std::countr_zero(set));
}

Claim::Buffer claim_of(const plan::Buffer& layout, const Operands::Buffer& buffer) {
  if (layout.memory == plan::Memory::none) return {};
  Claim::Buffer found{buffer.buffer_id, buffer.address, UINTPTR_MAX, 0};
  for (std::size_t i = 0; i < layout.blocks.size(); ++i) {
    if (layout.bytes(i) == 0) continue;
    found.begin = std::min(found.begin, buffer.address + layout.start(i));
    found.end = std::max(found.end, buffer.address + layout.origin(i) + layout.reach(i));
  }
  return found;
}

template <class T>
void update(T& shared, const T& value) {
  if (shared != value) shared = value;
}

}  // namespace

void claim(NodeLane& lane, const plan::Call& call, const Operands& operands) {
  if (!lane.takes_claims() || call.memory() == plan::Memory::host) return;
  update(lane.claim(lane.rank()),
         {claim_of(call.send, operands.send), claim_of(call.recv, operands.recv)});
  for (int local = 0; !reduces(call.collective) && local < call.local_ranks(); ++local) {
    const int peer = call.rank_of_local(local);
    update(lane.blocks(lane.rank(), local),
           {call.send.start(peer), call.send.bytes(peer), call.recv.start(peer)});
  }
}

void launch_reduce(gpu::Workspace& workspace, std::span<const kernels::Address> sources,
                   std::span<const kernels::Address> targets, std::uint64_t bytes,
                   kernels::Reduction reduction) {
  kernels::SharedReduceArgs args{.launch = {.blocks = blocks_for(workspace, bytes)},
                                 .bytes = bytes,
                                 .reduction = reduction,
                                 .sources = static_cast<unsigned>(sources.size()),
                                 .targets = static_cast<unsigned>(targets.size())};
  std::ranges::copy(sources, args.inputs);
  std::ranges::copy(targets, args.outputs);
  workspace.launch(gpu::Kernel::shared_reduce, args, workspace.kernels().max_threads());
}

Task load_kernels(gpu::Context& context, bool& ok) {
  if (context.kernels_loaded()) return {};
  return succeeds_elsewhere(
      LogLevel::info, "the GPU for our kernels", nullptr, [&context] { context.load_kernels(); },
      ok);
}

bool SharedGpu::knows_all(const Meeting& meeting) {
  imports_.begin_call();
  skipped_meeting_ = meeting.context->kernels_loaded() && map_all(meeting, false);
  return skipped_meeting_;
}

Task SharedGpu::meet(Meeting meeting, plan::Reason& failure) {
  NodeLane& lane = *meeting.lanes.node;
  gpu::Context* context = meeting.context;
  const bool leads = meeting.mapped != 0 && context != nullptr;
  bool ok = true;
  if (leads) co_await load_kernels(*context, ok);
  if (meeting.in_scratch && context != nullptr) {
    // An earlier call's kernel may still be using the scratch.
    co_await until(
        [&] { return context->is_idle(context->stream(index_of(plan::Queue::device))); });
  }
  ok = ok && show(meeting);
  co_await lane.agree(ok);
  if (leads) {
    imports_.begin_call();
    follow_withdrawals(lane);
    ok = ok && map_all(meeting, true);
  }
  if (meeting.sole_leader < 0) {
    co_await meeting.lanes.everyone().agree(ok);
  } else if (!leads || !ok || meeting.in_scratch) {
    co_await lane.announce(meeting.sole_leader, ok);
  }
  if (ok) co_return;
  failure = meeting.in_scratch ? plan::kNoScratchMapping : plan::kNotMapped;
}

Task SharedGpu::return_buffers(NodeLane& lane, Task kernel) {
  bool ok = true;
  const bool skipped = std::exchange(skipped_meeting_, false);
  if (skipped) co_await lane.agree(ok);
  co_await std::move(kernel);
  if (skipped) follow_withdrawals(lane);
  ok = true;
  co_await lane.announce(lane.rank(), ok);
}

bool SharedGpu::show(const Meeting& meeting) {
  if (meeting.context == nullptr) return true;  // it has no bytes
  NodeLane& lane = *meeting.lanes.node;
  Claim& own = lane.claim(lane.rank());
  if (meeting.in_scratch && meeting.has_bytes && !succeeds(LogLevel::info, "scratch", nullptr, [&] {
        const gpu::Workspace& workspace = meeting.context->workspace();
        const CUdeviceptr scratch = workspace.scratch();
        own.send = own.recv = {gpu::locate(scratch).buffer_id, scratch, scratch,
                               scratch + workspace.scratch_bytes()};
      })) {
    return false;
  }
  if (!meeting.shows) return true;
  exports_.begin_call();
  Desk& desk = lane.node().desk(lane.node().rank());
  // Both are offered even if one fails, so that both have been seen next time. An allocation that
  // holds both must not count as seen twice.
  bool ok = show(meeting, own.recv, desk.recv);
  if (ok || own.send.allocation_id != own.recv.allocation_id)
    ok &= show(meeting, own.send, desk.send);
  if (desk.withdrawals != exports_.withdrawals()) {
    desk.withdrawals = exports_.withdrawals();
    desk.live_count = exports_.list_ids(desk.live_ids);
  }
  return ok;
}

bool SharedGpu::show(const Meeting& meeting, const Claim::Buffer& buffer, gpu::Allocation& shown) {
  if (buffer.begin == buffer.end) return true;
  if (buffer.allocation_id == 0) return false;
  const auto allocation =
      exports_.offer(meeting.context->ref(), buffer.allocation_id, buffer.begin,
                     meeting.in_scratch || meeting.largest >= kMapAtOnceFromBytes);
  if (!allocation || !allocation->holds(buffer.begin, buffer.end)) return false;
  if (shown.id != allocation->id) shown = *allocation;
  return true;
}

void SharedGpu::follow_withdrawals(const NodeLane& lane) {
  for (const int member : lane.members()) {
    const Desk& desk = lane.node().desk(member);
    imports_.follow(member, desk.withdrawals, std::span(desk.live_ids, desk.live_count));
  }
}

bool SharedGpu::map_all(const Meeting& meeting, bool from_desks) {
  const NodeLane& lane = *meeting.lanes.node;
  workspace_ = &meeting.context->workspace();
  bool ok = true;
  for_each_in(meeting.mapped, [&](int rank) {
    const int owner = lane.members()[rank];
    const auto map = [&](const Claim::Buffer& buffer, const gpu::Allocation& shown) {
      if (!ok || rank == lane.rank() || buffer.begin == buffer.end) return buffer.address;
      if (from_desks) imports_.map(*meeting.context, owner, shown, !meeting.in_scratch);
      const std::uintptr_t begin =
          imports_.find(*meeting.context, owner, buffer.allocation_id, buffer.begin, buffer.end);
      ok = begin != 0;
      return begin + (buffer.address - buffer.begin);
    };
    const Claim& claimed = lane.claim(rank);
    const Desk& desk = lane.node().desk(owner);
    mapped_[rank] = {map(claimed.send, desk.send), map(claimed.recv, desk.recv)};
  });
  return ok;
}

void SharedGpu::reduce(const plan::SharedReduce& step, kernels::Reduction reduction) const {
  using Addresses = boost::container::static_vector<kernels::Address, kernels::kMaxSharedRanks>;
  Addresses sources;
  Addresses targets;
  for_each_in(step.sources, [&](int rank) { sources.push_back(mapped_[rank].at(step.from)); });
  for_each_in(step.targets, [&](int rank) { targets.push_back(mapped_[rank].at(step.to)); });
  launch_reduce(*workspace_, {sources.data(), sources.size()}, {targets.data(), targets.size()},
                step.bytes, reduction);
}

void SharedGpu::scatter(const plan::Call& call, kernels::Reduction reduction) const {
  const plan::Layout& layout = *call.send.layout;
  kernels::SharedScatterArgs args{.reduction = reduction,
                                  .sources = static_cast<unsigned>(call.ranks)};
  std::uint64_t total = 0;
  for (int rank = 0; rank < call.ranks; ++rank) {
    args.inputs[rank] = mapped_[rank].send;
    const auto [start, count] = call.parts[rank];
    if (count == 0) continue;
    const std::uint64_t bytes = layout.reach(count);
    args.part[args.parts++] = {mapped_[rank].recv,
                               static_cast<std::uint64_t>(start * layout.extent()), bytes};
    total += kernels::parts(bytes, kernels::kWarpBytes) * kernels::kWarpBytes;
  }
  args.launch.blocks = blocks_for(*workspace_, total);
  workspace_->launch(gpu::Kernel::shared_scatter, args, workspace_->kernels().max_threads());
}

void SharedGpu::exchange(const NodeLane& lane, plan::RankSet senders, bool in_place) const {
  Mover mover(*workspace_, in_place);
  for_each_in(senders, [&](int from) {
    for (int to = 0; to < std::ssize(lane.members()); ++to) {
      if (in_place && !plan::swaps(from, to)) continue;
      const Claim::Blocks& sent = lane.blocks(from, to);
      mover.add(mapped_[to].recv + lane.blocks(to, from).recv_offset,
                mapped_[from].send + sent.send_offset, sent.send_bytes);
    }
  });
  mover.launch();
}

void SharedGpu::transpose(const NodeLane& lane, const plan::SharedTranspose& step) const {
  const auto ranks = std::ssize(lane.members());
  Mover mover(*workspace_, true);
  for_each_in(step.swappers, [&](int a) {
    for (int b = 0; b < ranks; ++b) {
      // A rank without bytes shows no scratch.
      if (!plan::swaps(a, b) || mapped_[a].send == 0 || mapped_[b].send == 0) continue;
      mover.add(mapped_[a].send + step.offset + b * step.pitch,
                mapped_[b].send + step.offset + a * step.pitch, step.bytes);
    }
  });
  mover.launch();
}

}  // namespace pmpiaccel::exec
