// Calls that MPICH gets wrong, and others that do the same and that it gets right. Ranks
// with host buffers make those too, as theirs must match the ones that are staged.
#pragma once

#include "runtime/description.h"
#include "runtime/teams.h"

namespace pmpiaccel::runtime {

// For a call within one group that isn't persistent: false if `call_in_place_of` would make none.
inline bool may_need_another_call(const Description& call, const Team& team) {
  return (call.collective == Collective::reduce && team.roster) ||
         (call.collective == Collective::allgatherv && team.peers == 1) ||
         (call.flow == Flow::among_neighbours && call.send.form == Side::Form::typed &&
          team.neighbours()->sources.size() != team.neighbours()->targets.size());
}

// For a call whose buffers are valid. Returns the MPI's code if it has made another call in this
// one's place.
#ifdef MPICH_NUMVERSION
std::optional<int> call_in_place_of(const Description& call, const Handed& with, const Team& team);
#else
inline std::optional<int> call_in_place_of(const Description& /*call*/, const Handed& /*with*/,
                                           const Team& /*team*/) {
  return std::nullopt;
}
#endif

}  // namespace pmpiaccel::runtime
