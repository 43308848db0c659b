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
[[gnu::always_inline]] inline Examined examine(Job& job, const Side& side, int peers,
                                               MPI_Comm comm) {
  const Shape shape = job.datatypes.shape(side.type, comm);
  if (!shape.valid() || side.counts == nullptr || side.displacements == nullptr) return {};
  MPI_Count elements = 0;
  int used = 0;
  for (int peer = peers - 1; peer >= 0; --peer) {
    if (side.counts[peer] < 0) return {};
    elements += side.counts[peer];
    if (side.counts[peer] > 0) used = peer;
  }
  if (elements * shape.size == 0) return {true, 0, shape};
  if (side.buffer == MPI_IN_PLACE || (side.buffer == nullptr && shape.lower == 0)) return {};
  return {true, elements * shape.size, shape,
          job.datatypes.locate(side.buffer, side.displacements[used], shape)};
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
[[gnu::always_inline]] inline int serve_alltoallv(Job& job, const Invocation& how, const Side& send,
                                                  const Side& recv, Forward forward) {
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

template <class Next, class Count, class Displacement, class... Rest>
int alltoallv(Next next, const void* send, const Count* send_counts,
              const Displacement* send_displacements, MPI_Datatype send_type, void* recv,
              const Count* recv_counts, const Displacement* recv_displacements,
              MPI_Datatype recv_type, Rest... rest) {
  using Side = VectorSide<Count, Displacement>;
  const Invocation how =
      invocation_of({"MPI_Alltoallv", "MPI_Ialltoallv", "MPI_Alltoallv_init"}, rest...);
  const auto forward = [=] {
    return next(send, send_counts, send_displacements, send_type, recv, recv_counts,
                recv_displacements, recv_type, rest...);
  };
  return guarded(how.name, how.comm, [&] {
    Job* job = current_job();
    if (job == nullptr) return forward();
    return serve_alltoallv(*job, how, Side{send, send_counts, send_displacements, send_type},
                           Side{recv, recv_counts, recv_displacements, recv_type}, forward);
  });
}

}  // namespace pmpiaccel::runtime
