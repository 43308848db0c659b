// How the ranks of a communicator on one node come to take the same route, with no MPI call.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "exec/resources.h"
#include "runtime/ballot_box.h"
#include "runtime/decisions.h"

namespace pmpiaccel::runtime {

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
    if (wants_vote) (blocking ? blocking_ : nonblocking_).prefetch();
    if (!blocking) return decisions_.next_is_ours(wants_vote, node_);
    if (!wants_vote) abstain();
    return wants_vote;
  }
  // See Team.
  bool lets_pass(bool blocking) {
    if (blocking) abstain();
    return blocking || decisions_.next_stays_the_mpis();
  }

  Track& track(bool blocking) { return blocking ? blocking_ : nonblocking_; }

 private:
  void abstain() { own_abstention_.store(++blocking_.calls, std::memory_order_release); }

  // The latest blocking call in which the rank didn't vote.
  struct alignas(Carver::kLine) Abstention {
    std::atomic<std::uint64_t> call;
  };
  struct Shared {
    Shared(Carver& carver, int ranks);

    Decisions::Shared decisions;
    std::span<Abstention> abstentions;
    std::array<BallotBox::Shared, 2> boxes;
    std::array<exec::NodeLane::Shared, 2> lanes;
  };
  class NodeTrack final : public Track {
   public:
    NodeTrack(Board& board, std::size_t index, int rank, std::span<const Abstention> abstentions);
    ~NodeTrack() override { resources_.release_links(lane_); }

    exec::Task vote(std::uint64_t call, plan::Ballot ballot, const Voter& voter,
                    std::optional<Verdict>& verdict) override;

    void prefetch() const { box_.prefetch(); }

   private:
    exec::Resources& resources_;
    std::span<const Abstention> abstentions_;
    BallotBox box_;
    exec::NodeLane lane_;
  };

  exec::Resources& resources_;
  exec::Node& node_;
  std::byte* record_;
  Members members_;
  Carver carver_;
  Shared shared_;
  std::atomic<std::uint64_t>& own_abstention_;
  Decisions decisions_;
  NodeTrack blocking_;
  NodeTrack nonblocking_;
};

}  // namespace pmpiaccel::runtime
