// One lane's votes, in shared memory. The last rank to vote adds them up and draws the tickets.
#pragma once

#include <atomic>
#include <span>

#include "runtime/track.h"

namespace pmpiaccel::runtime {

// Calls are numbered from 1. A call may be left unfinished, if some rank never votes in it.
class BallotBox {
 public:
  // One for each rank, so that hearing the verdict costs a single cache miss.
  struct alignas(Carver::kLine) Result {
    std::atomic<std::uint64_t> call;
    Verdict verdict;
  };
  static_assert(sizeof(Result) == Carver::kLine);

  struct Shared {
    Shared(Carver& carver, int ranks)
        : arrivals(carver.take<std::atomic<std::uint64_t>>(1).data()),
          ballots(carver.take<plan::Ballot>(ranks, alignof(plan::Ballot))),
          results(carver.take<Result>(ranks)) {}

    std::atomic<std::uint64_t>* arrivals;  // the latest call, above 16 bits of votes in it
    std::span<plan::Ballot> ballots;
    std::span<Result> results;
  };

  BallotBox(const Shared& shared, exec::Node& node, std::span<const int> members, int rank)
      : shared_(shared), node_(node), members_(members), rank_(rank), tickets_(members.size()) {}

  // Other ranks had these cache lines last. This fetches them while the call is being described.
  void prefetch() const {
    __builtin_prefetch(shared_.arrivals, 1);
    __builtin_prefetch(&shared_.ballots[rank_], 1);
    node_.prefetch_for_draw();
  }
  std::uint32_t name() const { return node_.name_of(shared_.arrivals); }
  // If this is the last vote, `announces` says whether the ranks' pollers are told.
  void cast(std::uint64_t call, const plan::Ballot& ballot, bool announces);

  bool complete(std::uint64_t call) const {
    return shared_.results[rank_].call.load(std::memory_order_acquire) == call;
  }
  // Of the complete call; good until this rank votes again.
  const Verdict& verdict() const { return shared_.results[rank_].verdict; }

 private:
  Shared shared_;
  exec::Node& node_;
  std::span<const int> members_;
  int rank_;
  std::vector<exec::Ticket> tickets_;
};

}  // namespace pmpiaccel::runtime
