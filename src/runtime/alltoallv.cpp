// MPI_Alltoallv: from the arguments to the MPI's own call, or to an operation.
#include "runtime/collectives.h"
#include "runtime/handlers.h"

namespace pmpiaccel::runtime {
namespace {

constexpr const char* kName = "MPI_Alltoallv";

// The sending or the receiving half of the arguments.
template <class Count, class Displacement>
struct Side {
  const void* buffer;
  const Count* counts;
  const Displacement* displacements;
  MPI_Datatype type;

  Shape shape{};
  MPI_Count bytes = 0;
  std::optional<gpu::Location> location{};  // empty without bytes

  // Returns false for what the MPI refuses before it touches a buffer.
  bool examine(Datatypes& datatypes, int peers, MPI_Comm comm) {
    const std::optional<Shape> valid = datatypes.shape(type, comm);
    if (!valid || counts == nullptr || displacements == nullptr) return false;
    shape = *valid;
    MPI_Count elements = 0;
    Count signs = 0;
    for (int peer = 0; peer < peers; ++peer) {
      elements += counts[peer];
      signs |= counts[peer];
    }
    if (signs < 0) return false;
    bytes = elements * shape.size;
    if (bytes == 0) return true;
    if (buffer == MPI_IN_PLACE || (buffer == nullptr && shape.lower == 0)) return false;
    const auto first = std::find_if(counts, counts + peers, std::identity()) - counts;
    location = datatypes.locate(buffer, displacements[first], shape);
    return true;
  }

  bool on_device() const { return location && location->on_device(); }
  bool on_host() const { return location && !location->on_device(); }

  BufferArgument argument(int peers) const {
    std::vector<plan::Block> blocks(peers);
    for (int peer = 0; peer < peers; ++peer) blocks[peer] = {displacements[peer], counts[peer]};
    return {buffer, shape, std::move(blocks), location};
  }
};

// `send` is null in place.
template <class Side>
[[gnu::noinline]] int perform_alltoallv(Job& job, Team& team, MPI_Comm comm, const Side* send,
                                        const Side& recv, std::optional<Entry> entry) {
  CallArguments arguments{.name = kName,
                          .collective = Collective::alltoallv,
                          .blocking = true,
                          .comm = comm,
                          .recv = recv.argument(team.peers),
                          .entry = entry};
  if (send != nullptr) arguments.send = send->argument(team.peers);
  return perform(job, team, std::move(arguments), nullptr);
}

template <class Side, class Forward>
int serve(Side& given_send, Side& recv, MPI_Comm comm, Forward forward) {
  Job* job = current_job();
  if (job == nullptr) return forward();
  const bool in_place = given_send.buffer == MPI_IN_PLACE;
  const Side& send = in_place ? recv : given_send;
  const auto pass = [&](plan::Reason reason) {
    return pass_to_mpi(*job, kName, reason, [&] { return send.bytes; }, forward);
  };
  if (comm == MPI_COMM_NULL) return pass(kInvalid);

  Team& team = job->teams.find(comm);
  if (!recv.examine(job->datatypes, team.peers, comm) ||
      (!in_place && !given_send.examine(job->datatypes, team.peers, comm))) {
    return pass(kInvalid);
  }
  // MPICH's test for aliased buffers. It also catches two null buffers with no bytes, which is
  // legal.
  const bool aliased = !in_place && !team.inter && send.buffer == recv.buffer &&
                       send.counts == recv.counts && send.type == recv.type;
  if (aliased && recv.bytes > 0) return pass(kInvalid);

  // A rank without bytes can't tell where the others' are, so it votes.
  const std::optional<Entry> entry =
      team.board ? team.board->enter(true, !send.on_host() && !recv.on_host()) : std::nullopt;
  if (!entry && !send.on_device() && !recv.on_device() && !aliased) [[likely]] {
    return pass(send.location || recv.location ? kHostMemory : plan::kNoData);
  }
  return perform_alltoallv(*job, team, comm, in_place ? nullptr : &send, recv, entry);
}

}  // namespace

template <class Count, class Displacement>
int alltoallv(int (*next)(const void*, const Count*, const Displacement*, MPI_Datatype, void*,
                          const Count*, const Displacement*, MPI_Datatype, MPI_Comm),
              const void* send, const Count* send_counts, const Displacement* send_displacements,
              MPI_Datatype send_type, void* recv, const Count* recv_counts,
              const Displacement* recv_displacements, MPI_Datatype recv_type, MPI_Comm comm) {
  Side<Count, Displacement> from{send, send_counts, send_displacements, send_type};
  Side<Count, Displacement> to{recv, recv_counts, recv_displacements, recv_type};
  return guarded(kName, comm, [&] {
    return serve(from, to, comm, [&] {
      return next(send, send_counts, send_displacements, send_type, recv, recv_counts,
                  recv_displacements, recv_type, comm);
    });
  });
}

template int alltoallv(decltype(&PMPI_Alltoallv), const void*, const int*, const int*, MPI_Datatype,
                       void*, const int*, const int*, MPI_Datatype, MPI_Comm);
template int alltoallv(decltype(&PMPI_Alltoallv_c), const void*, const MPI_Count*, const MPI_Aint*,
                       MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype,
                       MPI_Comm);

}  // namespace pmpiaccel::runtime
