#include "exec/shared_gpu.h"

#include "exec/link.h"
#include "exec/threads.h"
#include "kernels/launches.h"

namespace pmpiaccel::exec {
namespace {

static_assert(plan::kMaxSharedRanks == kernels::kMaxSharedRanks);

// A smaller message doesn't repay mapping a buffer that may be freed straight after.
constexpr std::int64_t kMapAtOnceFromBytes = 1 << 20;

// Enough to fill the GPU, with a pack or more for each thread.
unsigned blocks_for(const gpu::Workspace& workspace, std::uint64_t bytes) {
  return kernels::blocks_for(bytes, std::uint64_t{workspace.max_threads()} * kernels::kPackBytes,
                             2 * workspace.multiprocessors());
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
    constexpr std::uint64_t kWarpBytes = std::uint64_t{32} * kernels::kPackBytes;
    args_.launch.blocks = blocks_for(workspace_, std::max(total_, args_.pieces * kWarpBytes));
    workspace_.launch(gpu::Kernel::shared_move, args_, workspace_.max_threads());
    total_ = args_.pieces = 0;
  }

 private:
  gpu::Workspace& workspace_;
  kernels::SharedMoveArgs args_{};
  std::uint64_t total_ = 0;
};

}  // namespace

Task SharedGpu::meet(Meeting meeting, plan::Reason& failure) {
  Lane& lane = meeting.lane;
  const bool leads = lane.rank() == meeting.tally.leader;
  gpu::Context* context = meeting.operands.context.get();
  bool ok = true;
  if (leads && !context->kernels_loaded()) {
    // That takes long enough to starve the MPI, so another thread does it.
    std::future<void> loaded = offload([context] { context->workspace().load_kernels(); });
    co_await until([&] { return is_ready(loaded); });
    ok = succeeds(LogLevel::info, "the GPU for our kernels", [&] { loaded.get(); });
  }
  if (meeting.in_scratch && context != nullptr) {
    // An earlier call's kernel may still be using the scratch.
    co_await until(
        [&] { return context->stopped(context->stream(index_of(plan::Queue::device))); });
  }

  Desk& desk = lane.node().desk(lane.node().rank());
  if (leads) {
    imports_.begin_call();
  } else {
    exports_.begin_call();
  }
  Offer own{};
  if (ok && meeting.in_scratch) {
    succeeds(LogLevel::info, "scratch", [&] { own = offer_scratch(meeting, desk); });
  } else if (ok) {
    own = offer_buffers(meeting, desk);
  }
  if (desk.withdrawals != exports_.withdrawals()) {
    desk.withdrawals = exports_.withdrawals();
    desk.live_count = exports_.list_ids(desk.live_ids);
  }
  co_await lane.all_gather(own, offers_);
  ok = leads && map_all(meeting);
  if (ok && !meeting.in_scratch) co_return;
  co_await lane.announce(meeting.tally.leader, ok);
  if (ok) co_return;
  failure = meeting.in_scratch ? "the ranks on the GPU can't map each other's scratch"
                               : "a buffer is new, can't be exported, or is past the map budget";
}

SharedGpu::Offer SharedGpu::offer_scratch(const Meeting& meeting, Desk& desk) {
  if (meeting.call.memory() == plan::Memory::none) return {.complete = true};
  gpu::Context& context = *meeting.operands.context;
  const CUdeviceptr scratch = context.workspace().scratch();
  Offer::Buffer buffer{0, scratch};
  if (meeting.lane.rank() != meeting.tally.leader) {
    const auto allocation =
        exports_.offer(context.ref(), gpu::locate(scratch).buffer_id, scratch, true);
    if (!allocation) return {};
    desk.send = desk.recv = *allocation;
    buffer = {allocation->id, scratch - allocation->base};
  }
  return {buffer, buffer, true};
}

SharedGpu::Offer SharedGpu::offer_buffers(const Meeting& meeting, Desk& desk) {
  const plan::Call& call = meeting.call;
  const Operands& operands = meeting.operands;
  for (int peer = 0; call.collective == Collective::alltoallv && peer < call.ranks; ++peer) {
    const Desk::Blocks blocks{{call.send.start(peer), call.send.bytes(peer)},
                              {call.recv.start(peer), call.recv.bytes(peer)}};
    if (desk.blocks[peer] != blocks) desk.blocks[peer] = blocks;
  }
  // Both are offered even if one fails, so that both have been seen next time. An allocation that
  // holds both must not count as seen twice.
  const auto recv = offer_buffer(meeting, call.recv, operands.recv, desk.recv);
  if (!recv && operands.send.buffer_id == operands.recv.buffer_id) return {};
  const auto send = offer_buffer(meeting, call.send, operands.send, desk.send);
  return send && recv ? Offer{*send, *recv, true} : Offer{};
}

std::optional<SharedGpu::Offer::Buffer> SharedGpu::offer_buffer(const Meeting& meeting,
                                                                const plan::Buffer& layout,
                                                                const Operands::Buffer& buffer,
                                                                gpu::Allocation& shown) {
  if (layout.memory == plan::Memory::none || meeting.lane.rank() == meeting.tally.leader) {
    return {{0, buffer.address}};
  }
  if (buffer.buffer_id == 0) return std::nullopt;
  std::uintptr_t begin = UINTPTR_MAX;
  std::uintptr_t end = 0;
  for (std::size_t i = 0; i < layout.blocks.size(); ++i) {
    if (layout.bytes(i) == 0) continue;
    begin = std::min(begin, buffer.address + layout.start(i));
    end = std::max(end, buffer.address + layout.origin(i) + layout.reach(i));
  }
  const auto allocation = exports_.offer(buffer.context->ref(), buffer.buffer_id, begin,
                                         meeting.tally.largest >= kMapAtOnceFromBytes);
  if (!allocation || begin < allocation->base || end > allocation->base + allocation->bytes) {
    return std::nullopt;
  }
  if (shown.id != allocation->id) shown = *allocation;
  return {{allocation->id, buffer.address - allocation->base}};
}

bool SharedGpu::map_all(const Meeting& meeting) {
  const Node& node = meeting.lane.node();
  const std::span<const int> members = meeting.lane.members();
  for (const int member : members) {
    const Desk& desk = node.desk(member);
    imports_.follow(member, desk.withdrawals, std::span(desk.live_ids, desk.live_count));
  }
  if (!std::ranges::all_of(offers_, &Offer::complete)) return false;

  gpu::Context& context = *meeting.operands.context;
  workspace_ = &context.workspace();
  bool ok = true;
  for (std::size_t rank = 0; rank < members.size() && ok; ++rank) {
    const auto map = [&](const Offer::Buffer& buffer, const gpu::Allocation& shown) {
      if (buffer.allocation_id == 0) return kernels::Address{buffer.offset};
      const kernels::Address base =
          imports_.map(context, members[rank], buffer.allocation_id, shown, !meeting.in_scratch);
      ok &= base != 0;
      return base + buffer.offset;
    };
    const Desk& desk = node.desk(members[rank]);
    mapped_[rank] = {map(offers_[rank].send, desk.send), map(offers_[rank].recv, desk.recv)};
  }
  return ok;
}

void SharedGpu::reduce(const Lane& lane, plan::Region region, kernels::Reduction reduction) const {
  kernels::SharedReduceArgs args{.launch = {.blocks = blocks_for(*workspace_, region.bytes)},
                                 .bytes = static_cast<std::uint64_t>(region.bytes),
                                 .reduction = reduction,
                                 .ranks = static_cast<unsigned>(lane.members().size())};
  for (unsigned rank = 0; rank < args.ranks; ++rank) {
    args.inputs[rank] = mapped_[rank].send + region.place.offset;
    args.outputs[rank] = mapped_[rank].recv + region.place.offset;
  }
  workspace_->launch(gpu::Kernel::shared_reduce, args, workspace_->max_threads());
}

void SharedGpu::exchange(const Lane& lane, bool in_place) const {
  const std::span<const int> members = lane.members();
  Mover mover(*workspace_, in_place);
  for (std::size_t from = 0; from < members.size(); ++from) {
    const Desk& sender = lane.node().desk(members[from]);
    for (std::size_t to = in_place ? from + 1 : 0; to < members.size(); ++to) {
      const Desk::Block& sent = sender.blocks[to].send;
      const Desk::Block& received = lane.node().desk(members[to]).blocks[from].recv;
      mover.add(mapped_[to].recv + received.offset, mapped_[from].send + sent.offset, sent.bytes);
    }
  }
  mover.launch();
}

void SharedGpu::transpose(const Lane& lane, const plan::SharedTranspose& step) const {
  const auto ranks = std::ssize(lane.members());
  Mover mover(*workspace_, true);
  for (std::int64_t a = 0; a < ranks; ++a) {
    for (std::int64_t b = a + 1; b < ranks; ++b) {
      if (mapped_[a].send == 0 || mapped_[b].send == 0) continue;  // a rank without bytes
      mover.add(mapped_[a].send + step.offset + b * step.pitch,
                mapped_[b].send + step.offset + a * step.pitch, step.bytes);
    }
  }
  mover.launch();
}

}  // namespace pmpiaccel::exec
