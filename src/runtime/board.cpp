#include "runtime/board.h"

#include <algorithm>

namespace pmpiaccel::runtime {

Board::Shared::Shared(Carver& carver, int ranks)
    : decisions(carver, ranks),
      abstentions(carver.take<Abstention>(ranks)),
      boxes{{{carver, ranks}, {carver, ranks}}},
      lanes{{{carver, ranks}, {carver, ranks}}} {}

std::shared_ptr<Board> Board::open(exec::Resources& resources, std::uint64_t id, Members members,
                                   int rank) {
  const int ranks = static_cast<int>(members->size());
  Carver carver;
  const Shared measured(carver, ranks);
  std::byte* record = resources.node->attach(id, ranks, carver.used());
  if (record == nullptr) return nullptr;
  return std::make_shared<Board>(resources, record, std::move(members), rank);
}

Board::Board(exec::Resources& resources, std::byte* record, Members members, int rank)
    : resources_(resources),
      node_(*resources.node),
      record_(record),
      members_(std::move(members)),
      carver_(record),
      shared_(carver_, static_cast<int>(members_->size())),
      own_abstention_(shared_.abstentions[rank].call),
      decisions_(shared_.decisions, rank),
      blocking_(*this, 0, rank, shared_.abstentions),
      nonblocking_(*this, 1, rank, {}) {}

Board::~Board() { node_.detach(record_); }

Board::NodeTrack::NodeTrack(Board& board, std::size_t index, int rank,
                            std::span<const Abstention> abstentions)
    : resources_(board.resources_),
      abstentions_(abstentions),
      box_(board.shared_.boxes[index], board.node_, *board.members_, rank),
      lane_(board.node_, *board.members_, rank, board.shared_.lanes[index]) {
  lanes.node = &lane_;
  if (abstentions.empty()) announced_as = box_.name();  // a blocking call polls itself
}

// A peer that abstains from a later call has either abstained from this one, seen another do so, or
// seen this one complete. So one number for each rank is enough, however far ahead it runs.
exec::Task Board::NodeTrack::vote(std::uint64_t call, plan::Ballot ballot, const Voter& /*voter*/,
                                  std::optional<Verdict>& verdict) {
  const auto abstained = [call](const Abstention& peer) {
    return peer.call.load(std::memory_order_acquire) >= call;
  };
  box_.cast(call, ballot, announced_as.has_value());
  co_await lane_.node().unless_halted(
      [&] { return box_.complete(call) || std::ranges::any_of(abstentions_, abstained); });
  if (box_.complete(call)) verdict = box_.verdict();
}

}  // namespace pmpiaccel::runtime
