// Where a communicator's calls vote, one after another. Blocking and nonblocking calls have a track
// each, since one kind can overtake the other.
#pragma once

#include <optional>

#include "exec/turn.h"

namespace pmpiaccel::runtime {

struct Verdict {
  plan::Tally tally;
  kernels::Stamp epoch;
  exec::Ticket ticket;
  bool all_idle;
  bool has_turn;
};

class Voter {
 public:
  // Asked across nodes, where a turn costs another round. The same on every rank.
  virtual bool needs_turn(const plan::Tally& tally) const = 0;

 protected:
  ~Voter() = default;
};

class Track {
 public:
  Track() = default;
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;
  virtual ~Track() = default;

  // A vote commits the rank: it will take its turn, whatever its application does next. Leaves
  // `verdict` empty if a peer has gone to the MPI instead.
  virtual exec::Task vote(std::uint64_t call, plan::Ballot ballot, const Voter& voter,
                          std::optional<Verdict>& verdict) = 0;

  exec::Lanes lanes;
  std::optional<std::uint32_t> announced_as;  // if its turns are announced
  std::uint64_t calls = 0;                    // that have been started; they count from 1
};

// Puts a call into the node's order. Its verdict lacks only the ticket, one of `tickets`.
Verdict draw_turn(exec::Node& node, const plan::Tally& tally, std::span<const int> members,
                  std::span<const plan::Ballot> ballots, std::span<exec::Ticket> tickets);

}  // namespace pmpiaccel::runtime
