#include "runtime/ballot_box.h"

#include <algorithm>

namespace pmpiaccel::runtime {

void BallotBox::cast(std::uint64_t call, const plan::Ballot& ballot, bool announces) {
  shared_.ballots[rank_] = ballot;
  std::uint64_t seen = shared_.arrivals->load(std::memory_order_relaxed);
  std::uint64_t arrivals = 0;
  do {
    if (seen >> 16 > call) return;  // a peer has left this call behind
    arrivals = (seen >> 16 == call ? seen : call << 16) + 1;
  } while (!shared_.arrivals->compare_exchange_weak(seen, arrivals, std::memory_order_acq_rel));
  if (static_cast<std::uint16_t>(arrivals) < members_.size()) return;

  node_.prefetch_for_draw();
  Verdict verdict = draw_turn(node_, add_up(shared_.ballots), members_, shared_.ballots, tickets_);
  for (std::size_t rank = 0; rank < tickets_.size(); ++rank) {
    verdict.ticket = tickets_[rank];
    shared_.results[rank].verdict = verdict;
    shared_.results[rank].call.store(call, std::memory_order_release);
  }
  for (std::size_t rank = 0; announces && rank < tickets_.size(); ++rank)
    node_.announce(members_[rank], tickets_[rank], name());
}

}  // namespace pmpiaccel::runtime
