// A rank's part in a collective call, as far as its arguments tell.
#pragma once

#include "runtime/description.h"
#include "runtime/teams.h"

namespace pmpiaccel::runtime {

// Negative if a count is.
inline MPI_Count sum_of_parts(const Side& side, int parts) {
  if (!side.counts) return side.count * parts;
  MPI_Count sum = 0;
  for (int part = 0; part < parts; ++part) {
    if (side.counts[part] < 0) return -1;
    sum += side.counts[part];
  }
  return sum;
}

struct Roles {
  bool sends = true;
  bool receives = true;
};

inline bool has_root(const Description& call) {
  return call.flow == Flow::to_root || call.flow == Flow::from_root;
}

inline Roles roles_in(const Description& call, const Team& team) {
  if (call.flow == Flow::to_later_ranks)
    return {true, team.rank > 0 || call.send.buffer == MPI_IN_PLACE};
  if (!has_root(call)) return {};
  const bool is_root = call.root == (team.inter ? MPI_ROOT : team.rank);
  // Between two groups, the root's own takes no other part.
  const bool is_leaf =
      team.inter ? call.root >= 0 : call.collective != Collective::bcast || !is_root;
  if (call.flow == Flow::to_root) return {is_leaf, is_root};
  return {is_root, is_leaf && (!is_root || call.recv.buffer != MPI_IN_PLACE)};
}

// Only a rank that has a receive buffer can work in place, and only within one group.
inline bool works_in_place(const Description& call, const Team& team) {
  return call.send.buffer == MPI_IN_PLACE && !team.inter && call.flow != Flow::from_root &&
         call.flow != Flow::among_neighbours && roles_in(call, team).receives;
}

// Whether it has the call's root, or the topology that the call needs.
inline bool suits(const Description& call, const Team& team) {
  if (call.flow == Flow::among_neighbours) return team.neighbours() != nullptr;
  if (!has_root(call) || (call.root >= 0 && call.root < team.peers)) return true;
  return team.inter && (call.root == MPI_ROOT || call.root == MPI_PROC_NULL);
}

}  // namespace pmpiaccel::runtime
