#include "race/node.h"

#include <cstring>

#include "kernel/grid.h"

namespace race {
namespace {

constexpr const char* kKernelNames[] = {
#define KERNEL(name, Arguments) "pmpiaccel_" #name,
#include "kernels/kernels.def"
#undef KERNEL
};

}  // namespace

Rank::Rank()
    : workspace_(std::make_unique_for_overwrite<PaddedStamp[]>((kScratchOffset + kScratchBytes) /
                                                               sizeof(PaddedStamp))) {
  std::memset(workspace_.get(), 0, mailbox_offset(kGroups.size()));
}

void Rank::start(const Call& call, unsigned blocks, std::vector<std::byte> args) {
  const sim::Kernel* kernel = sim::find_kernel(kKernelNames[static_cast<int>(call.kernel)]);
  const sim::Grid grid{{blocks, 1, 1}, {call.threads, 1, 1}, blocks, call.epoch + serial_};
  if (kernel_.joinable()) kernel_.join();
  kernel_ = std::jthread([=, args = std::move(args)] {
    sim::run_grid(
        grid, [&] { kernel->run(args.data()); },
        [](Address device) { return reinterpret_cast<void*>(device); });
  });
}

bool Rank::finished() {
  return std::atomic_ref(signals_.finished.stamp).load(std::memory_order_acquire) >= serial_;
}

void Rank::await_finished() {
  sleep_until([this] { return finished(); });
}

void Rank::abort_and_join() {
  std::atomic_ref(signals_.abort.stamp).store(1);
  kernel_.join();
}

Turn::Turn(Node& node, const Call& what, unsigned node_rank) : call(what), self(node[node_rank]) {
  const std::vector<unsigned>& members = kGroups[call.group];
  group = {.ranks = static_cast<unsigned>(members.size()),
           .rank = static_cast<unsigned>(std::ranges::find(members, node_rank) - members.begin()),
           .node_rank = node_rank,
           .max_blocks = kBlocks,
           .threads = call.threads,
           .scratch_bytes = kScratchBytes,
           .epoch = call.epoch,
           .all_idle = call.all_idle};
  for (const unsigned member : members) peers.push_back({node[member].workspace(), member});
}

}  // namespace race
