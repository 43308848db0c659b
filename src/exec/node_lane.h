// The lane of a communicator's ranks on one node, in shared memory. It needs no MPI.
#pragma once

#include <atomic>

#include "exec/desk.h"
#include "exec/lane.h"

namespace pmpiaccel::exec {

class NodeLane final : public Lane {
 public:
  struct alignas(Carver::kLine) Note {
    std::atomic<std::uint64_t> round;
    std::byte text[120];
  };
  // Rounds use the two notes by turns. A rank posts only once all have posted in the round before,
  // and so have read the one before that.
  struct Seat {
    Note notes[2];
    Claim claim;
    // Only for telling who is late: the last call that the rank has made, and that it has voted in.
    alignas(Carver::kLine) std::atomic<std::uint64_t> called;
    std::atomic<std::uint64_t> voted;
  };
  struct Shared {
    Shared(Carver& carver, int ranks);
    std::span<Seat> seats;
    std::span<Claim::Blocks> blocks;  // a row for each rank; none if no leader could serve so many
  };

  NodeLane(Node& node, std::span<const int> members, int rank, const Shared& shared)
      : Lane(node, members, rank), seats_(shared.seats), blocks_(shared.blocks) {}

  Task barrier() { return exchange({}, {}); }
  // Gives every rank the value that `root` has in `ok`. The root goes on without waiting.
  Task announce(int root, bool& ok);

  void note_call(std::uint64_t call) {
    seats_[rank()].called.store(call, std::memory_order_relaxed);
  }
  void note_vote(std::uint64_t call) {
    seats_[rank()].voted.store(call, std::memory_order_relaxed);
  }
  // In words; empty if all have voted.
  std::string who_is_late(std::uint64_t call) const;

  bool takes_claims() const { return !blocks_.empty(); }
  Claim& claim(std::size_t rank) const { return seats_[rank].claim; }
  Claim::Blocks& blocks(std::size_t rank, std::size_t peer) const {
    return blocks_[rank * seats_.size() + peer];
  }

 private:
  Task exchange(std::span<const std::byte> own, std::span<std::byte> all) override;
  Task unite_bytes(std::span<std::byte> bytes) override;
  template <class Read>
  Task in_rounds(std::span<const std::byte> own, Read read);
  bool all_have_posted();
  void post(std::span<const std::byte> text);
  bool has_posted(std::size_t rank) const;
  const Note& note_of(std::size_t rank) const { return seats_[rank].notes[round_ % 2]; }

  std::span<Seat> seats_;
  std::span<Claim::Blocks> blocks_;
  std::uint64_t round_ = 0;
  // How many ranks, from the first, are known to have posted in the present round.
  std::size_t heard_ = seats_.size();
};

}  // namespace pmpiaccel::exec
