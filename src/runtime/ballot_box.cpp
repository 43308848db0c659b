#include "runtime/ballot_box.h"

#include <algorithm>

#include "kernels/launches.h"

namespace pmpiaccel::runtime {

void BallotBox::cast(std::uint64_t call, const plan::Ballot& ballot) {
  shared_.ballots[rank_] = ballot;
  std::uint64_t seen = shared_.arrivals->load(std::memory_order_relaxed);
  std::uint64_t arrivals = 0;
  do {
    if (seen >> 16 > call) return;  // a peer has left this call behind
    arrivals = (seen >> 16 == call ? seen : call << 16) + 1;
  } while (!shared_.arrivals->compare_exchange_weak(seen, arrivals, std::memory_order_acq_rel));
  if (static_cast<std::uint16_t>(arrivals) < members_.size()) return;

  // Other ranks had all these cache lines last; this overlaps the misses.
  node_.prefetch_for_draw();
  __builtin_prefetch(shared_.tickets.data(), 1);
  Result& result = *shared_.result;
  const plan::Tally tally = add_up(shared_.ballots);
  result.epoch =
      node_.draw(members_, shared_.tickets, kernels::stamps_needed(tally.largest, members_.size()));
  result.tally = tally;
  result.all_idle =
      std::ranges::equal(shared_.ballots, shared_.tickets, {}, &plan::Ballot::finished_calls);
  result.call.store(call, std::memory_order_release);
}

}  // namespace pmpiaccel::runtime
