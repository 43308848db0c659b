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

// A rank's part in a call that it will vote in.
struct Entry {
  Track* track;
  std::uint64_t call;
};

class Board {
 public:
  // The node rank of each rank.
  using Members = std::shared_ptr<const std::vector<int>>;

  // Null, on all ranks, if the node's shared memory is used up.
  static std::unique_ptr<Board> open(exec::Resources& resources, std::uint64_t id, Members members,
                                     int rank);
  Board(exec::Resources& resources, std::byte* record, Members members, int rank);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  // Called once for each call that may vote. Empty if the call is the MPI's own on every rank.
  // Never waits, and costs a rank with host buffers one store in a blocking call.
  std::optional<Entry> enter(bool blocking, bool wants_vote) {
    wants_vote = wants_vote && !node_.broken();
    if (!blocking) {
      if (!decisions_.next_is_ours(wants_vote, node_)) return std::nullopt;
      return Entry{&nonblocking_, ++nonblocking_.calls};
    }
    if (wants_vote) return Entry{&blocking_, ++blocking_.calls};
    own_abstention_.store(++blocking_.calls, std::memory_order_release);
    return std::nullopt;
  }

  // Votes and waits for the others. Leaves `verdict` empty if a peer has gone to the MPI instead.
  exec::Task vote(Entry entry, plan::Ballot ballot, std::uint64_t bytes,
                  std::optional<Verdict>& verdict);

 private:
  // The latest blocking call in which the rank didn't vote.
  struct alignas(Carver::kLine) Abstention {
    std::atomic<std::uint64_t> call;
  };
  struct Shared {
    Shared(Carver& carver, int ranks);

    Decisions::Shared decisions;
    std::span<Abstention> abstentions;
    BallotBox::Shared boxes[2];
    std::span<exec::Lane::Seat> seats[2];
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
