#include "runtime/board.h"

#include <algorithm>

namespace pmpiaccel::runtime {

Board::Shared::Shared(Carver& carver, int ranks)
    : decisions(carver, ranks),
      abstentions(carver.take<Abstention>(ranks)),
      boxes{{{carver, ranks}, {carver, ranks}}},
      seats{carver.take<exec::Lane::Seat>(ranks), carver.take<exec::Lane::Seat>(ranks)} {}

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
      blocking_(make_track(0, rank)),
      nonblocking_(make_track(1, rank)) {}

Track Board::make_track(std::size_t index, int rank) {
  return {{shared_.boxes[index], node_, *members_, rank},
          {node_, *members_, rank, shared_.seats[index]}};
}

Board::~Board() {
  node_.detach(record_);
  for (exec::Lane* lane : {&blocking_.lane, &nonblocking_.lane}) {
    for (std::size_t kind = 0; kind < plan::kLinkKinds; ++kind) {
      resources_.links[kind].release(lane->links[kind]);
    }
  }
}

// A peer that abstains from a later call has either abstained from this one, seen another do so, or
// seen this one complete. So one number for each rank is enough, however far ahead it runs.
bool Board::vote_is_over(const Track& track, std::uint64_t call) const {
  const auto abstained = [call](const Abstention& peer) {
    return peer.call.load(std::memory_order_acquire) >= call;
  };
  return track.box.complete(call) ||
         (&track == &blocking_ && std::ranges::any_of(shared_.abstentions, abstained));
}

}  // namespace pmpiaccel::runtime
