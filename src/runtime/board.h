// How the ranks of a communicator on one node come to take the same route, with no MPI call.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "exec/resources.h"
#include "runtime/ballot_box.h"
#include "runtime/decisions.h"

namespace pmpiaccel::runtime {

// Blocking and nonblocking calls have a track each, since one kind can overtake the other.
struct Track {
  BallotBox box;
  exec::Lane lane;
  std::uint64_t calls = 0;
};

class Board {
 public:
  // The node rank of each rank.
  using Members = std::shared_ptr<const std::vector<int>>;

  // Null, on all ranks, if the node's shared memory is used up.
  static std::shared_ptr<Board> open(exec::Resources& resources, std::uint64_t id, Members members,
                                     int rank);
  Board(exec::Resources& resources, std::byte* record, Members members, int rank);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  bool broken() const { return node_.broken(); }

  // Called once for each call that may vote. False if the call is the MPI's own on every rank.
  // Never waits, and costs a rank with host buffers one store to its own cache line.
  bool admits(bool blocking, bool wants_vote) {
    wants_vote = wants_vote && !broken();
    if (!blocking) return decisions_.next_is_ours(wants_vote, node_);
    if (!wants_vote) abstain();
    return wants_vote;
  }
  void abstain() { own_abstention_.store(++blocking_.calls, std::memory_order_release); }

  Track& track(bool blocking) { return blocking ? blocking_ : nonblocking_; }

  // True once all have voted in the call, or a peer has gone to the MPI instead. Only the ballot
  // box, asked afterwards, tells which.
  bool vote_is_over(const Track& track, std::uint64_t call) const;

 private:
  // The latest blocking call in which the rank didn't vote.
  struct alignas(Carver::kLine) Abstention {
    std::atomic<std::uint64_t> call;
  };
  struct Shared {
    Shared(Carver& carver, int ranks);

    Decisions::Shared decisions;
    std::span<Abstention> abstentions;
    std::array<BallotBox::Shared, 2> boxes;
    std::array<std::span<exec::Lane::Seat>, 2> seats;
  };

  Track make_track(std::size_t index, int rank);

  exec::Resources& resources_;
  exec::Node& node_;
  std::byte* record_;
  Members members_;
  Carver carver_;
  Shared shared_;
  std::atomic<std::uint64_t>& own_abstention_;
  Decisions decisions_;
  Track blocking_;
  Track nonblocking_;
};

}  // namespace pmpiaccel::runtime
