// Back-to-back rings of changing size and direction, with nothing but the kernel's flags between
// the ranks.
#include <algorithm>
#include <memory>

#include "kernel/prelude.h"
#include "race/harness.h"

// After the prelude.
#include "kernels/ring.cu"  // NOLINT(bugprone-suspicious-include)

namespace race {
namespace {

using namespace pmpiaccel::kernels;

constexpr unsigned kBlocks = 2;

Address address(const void* memory) { return reinterpret_cast<Address>(memory); }

struct Rank {
  Workspace workspace;
  Signals signals;
};

std::size_t run_launches(unsigned rank, unsigned ranks, Rank* all) {
  // The largest takes more than one round, so slots are reused within a launch too.
  const std::size_t two_rounds = std::size_t{kBlocks} * ranks * 2 * kSlotBytes / sizeof(int) + 5;
  std::size_t wrong = 0;
  Stamp epoch = 1;
  unsigned launches = 0;
  for (const std::size_t count :
       {std::size_t{1}, 20'001UL, 67UL, two_rounds, 3UL, 9'000UL, 9'000UL}) {
    const bool reversed = ++launches % 2 == 0;
    const unsigned next = (rank + (reversed ? ranks - 1 : 1)) % ranks;
    const unsigned previous = (rank + (reversed ? 1 : ranks - 1)) % ranks;
    std::vector<unsigned> send(count, rank + launches);
    std::vector<unsigned> separate(count);
    std::vector<unsigned>& result = launches % 3 == 0 ? send : separate;
    const RingArgs args{.send = address(send.data()),
                        .recv = address(result.data()),
                        .bytes = count * sizeof(int),
                        .own = address(&all[rank].workspace),
                        .next = address(&all[next].workspace),
                        .previous = address(&all[previous].workspace),
                        .signals = address(&all[rank].signals),
                        .epoch = epoch,
                        .shape = ring_shape(count * sizeof(int), ranks, kBlocks),
                        .ranks = ranks,
                        .position = reversed ? ranks - 1 - rank : rank,
                        .own_node_rank = rank,
                        .next_node_rank = next,
                        .reduction = {Element::u32, Operator::sum}};
    const std::jthread running = launch(pmpiaccel_ring, args, args.shape.blocks, epoch + rank);
    // The flag alone must make the buffers the application's again.
    await_flag(all[rank].signals.finished.stamp, epoch);
    wrong += count - std::ranges::count(result, ranks * (ranks - 1) / 2 + ranks * launches);
    std::ranges::fill(send, 0);
    epoch += stamps_needed(args.bytes, ranks) + 1;
  }
  return wrong;
}

}  // namespace

std::size_t run_ring() {
  std::atomic<std::size_t> wrong = 0;
  for (const unsigned ranks : {2U, 3U}) {
    const auto all = std::make_unique<Rank[]>(ranks);
    on_each_rank(ranks, [&](unsigned rank) { wrong += run_launches(rank, ranks, all.get()); });
  }
  return wrong;
}

}  // namespace race
