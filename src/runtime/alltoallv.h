// MPI_Alltoallv and its other forms: from the arguments to the MPI's own call, or to an operation.
#pragma once

#include "runtime/collectives.h"

namespace pmpiaccel::runtime {

// The sending or the receiving half of the arguments.
template <class Count, class Displacement>
struct VectorSide {
  const void* buffer;
  const Count* counts;
  const Displacement* displacements;
  MPI_Datatype type;

  struct Use {
    MPI_Count elements = 0;  // negative if a count is, or an array is missing
    MPI_Aint first = 0;      // the displacement of the first block that has any
  };
  Use use(int peers) const {
    if (counts == nullptr || displacements == nullptr) return {-1};
    Use found;
    for (int peer = peers - 1; peer >= 0; --peer) {
      if (counts[peer] < 0) return {-1};
      if (counts[peer] > 0) found = {found.elements + counts[peer], displacements[peer]};
    }
    return found;
  }

  // Whether it has bytes, of a predefined type and surely in host memory.
  [[gnu::always_inline]] bool plainly_on_host(const Predefined& predefined, int peers) const {
    const PredefinedType* known = predefined.find(type);
    const Use found = use(peers);
    return known != nullptr && found.elements > 0 &&
           gpu::surely_host(reinterpret_cast<std::uintptr_t>(buffer) +
                            found.first * known->layout.extent());
  }
};

struct Examined {
  // False for what the MPI refuses before it touches a buffer.
  bool valid = false;
  MPI_Count bytes = 0;
  Shape shape{};
  gpu::Location location{};

  bool on_host() const { return bytes > 0 && !location.on_device(); }
};

template <class Side>
Examined examine(Job& job, const Side& side, int peers, MPI_Comm comm) {
  const Shape shape = job.datatypes.shape(side.type, comm);
  const auto [elements, first] = side.use(peers);
  if (!shape.valid() || elements < 0) return {};
  if (elements * shape.size == 0) return {true, 0, shape};
  if (side.buffer == MPI_IN_PLACE || (side.buffer == nullptr && shape.lower == 0)) return {};
  return {true, elements * shape.size, shape, job.datatypes.locate(side.buffer, first, shape)};
}

template <class Side>
BufferArgument argument_of(Side side, Examined found, int peers) {
  BufferArgument argument{side.buffer, found.shape, std::vector<plan::Block>(peers)};
  for (int peer = 0; peer < peers; ++peer) {
    argument.blocks[peer] = {side.displacements[peer], side.counts[peer]};
  }
  if (found.bytes > 0) argument.location = found.location;
  return argument;
}

template <class Side, class Forward>
int serve_alltoallv(Job& job, const Invocation& how, const Side& send, const Side& recv,
                    Forward forward) {
  if (!is_valid(how)) return pass_to_mpi(job, how.name, kInvalid, 0, forward);
  Team& team = job.teams.find(how.comm);
  const bool in_place = send.buffer == MPI_IN_PLACE;
  const Examined to = examine(job, recv, team.peers, how.comm);
  const Examined from = in_place ? to : examine(job, send, team.peers, how.comm);
  // MPICH's test for aliased buffers. It also catches two null buffers with no bytes, which is
  // legal.
  const bool aliased = !in_place && send.buffer == recv.buffer && send.counts == recv.counts &&
                       send.type == recv.type && !team.inter;
  if (!to.valid || !from.valid || (aliased && to.bytes > 0)) {
    return pass_to_mpi(job, how.name, kInvalid, 0, forward);
  }

  // A rank without bytes can't tell where the others' are. It can wait and see in a blocking call,
  // and otherwise goes by its last exchange.
  const bool has_bytes = from.bytes > 0 || to.bytes > 0;
  if (has_bytes) team.last_exchange_on_host = from.on_host() || to.on_host();
  const bool wants_vote = has_bytes ? !team.last_exchange_on_host
                                    : how.mode == Mode::blocking || expects_device_memory(team);
  std::shared_ptr<Board> board = team.admit(how.mode, wants_vote);
  if (!board && !from.location.on_device() && !to.location.on_device() && !aliased) [[likely]] {
    return pass_to_mpi(job, how.name, has_bytes ? kHostMemory : plan::kNoData, from.bytes, forward);
  }

  CallArguments arguments{.invocation = how,
                          .collective = Collective::alltoallv,
                          .recv = argument_of(recv, to, team.peers),
                          .board = std::move(board)};
  if (!in_place) arguments.send = argument_of(send, from, team.peers);
  return perform(job, team, std::move(arguments));
}

template <class Next, class Side, class... Rest>
int call_alltoallv(Next next, const Side& send, const Side& recv, Rest... rest) {
  return next(send.buffer, send.counts, send.displacements, send.type,
              const_cast<void*>(recv.buffer), recv.counts, recv.displacements, recv.type, rest...);
}

template <class Next, class Side, class... Rest>
[[gnu::noinline]] int any_alltoallv(Next next, Side send, Side recv, Rest... rest) {
  const Invocation how =
      invocation_of({"MPI_Alltoallv", "MPI_Ialltoallv", "MPI_Alltoallv_init"}, rest...);
  const auto forward = [&] { return call_alltoallv(next, send, recv, rest...); };
  return guarded(how.name, how.comm, [&] {
    Job* job = current_job();
    return job != nullptr ? serve_alltoallv(*job, how, send, recv, forward) : forward();
  });
}

template <class Next, class Count, class Displacement, class... Rest>
int alltoallv(Next next, const void* send_buffer, const Count* send_counts,
              const Displacement* send_displacements, MPI_Datatype send_type, void* recv_buffer,
              const Count* recv_counts, const Displacement* recv_displacements,
              MPI_Datatype recv_type, MPI_Comm comm, Rest... rest) {
  using Side = VectorSide<Count, Displacement>;
  const Side send{send_buffer, send_counts, send_displacements, send_type};
  const Side recv{recv_buffer, recv_counts, recv_displacements, recv_type};
  Job* job = sizeof...(Rest) == 0 ? job_for_shortcut() : nullptr;
  Team* team = job != nullptr ? Teams::last(comm) : nullptr;
  if (team != nullptr && send_buffer != recv_buffer && send_buffer != MPI_IN_PLACE &&
      send.plainly_on_host(job->datatypes.predefined(), team->peers) &&
      recv.plainly_on_host(job->datatypes.predefined(), team->peers)) {
    team->last_exchange_on_host = true;
    team->abstain_from_blocking_call();
    return call_alltoallv(next, send, recv, comm, rest...);
  }
  return any_alltoallv(next, send, recv, comm, rest...);
}

}  // namespace pmpiaccel::runtime
