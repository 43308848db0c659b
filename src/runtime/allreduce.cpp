// MPI_Allreduce and MPI_Iallreduce: from the arguments to the MPI's own call, or to an operation.
#include "runtime/collectives.h"
#include "runtime/handlers.h"

namespace pmpiaccel::runtime {
namespace {

struct Allreduce {
  const char* name;
  bool blocking;
  const void* send;
  void* recv;
  MPI_Count count;
  MPI_Datatype type;
  MPI_Op op;
  MPI_Comm comm;
  MPI_Request* request;

  bool in_place() const { return send == MPI_IN_PLACE; }
};

// What staging would hide from the MPI. It refuses these before it touches a buffer.
bool has_invalid_pointer(const Allreduce& call, const Shape& shape, const Team& team) {
  return call.recv == MPI_IN_PLACE || (call.send == call.recv && !team.inter) ||
         (shape.lower == 0 && (call.send == nullptr || call.recv == nullptr)) ||
         (!call.blocking && call.request == nullptr);
}

struct Findings {
  Shape shape;
  gpu::Location send;
  gpu::Location recv;
  std::optional<Reducer> reducer;
  bool votes;
  std::optional<Entry> entry;
};

[[gnu::noinline]] int perform_allreduce(Job& job, Team& team, const Allreduce& call,
                                        const Findings& found) {
  CallArguments arguments{.name = call.name,
                          .collective = Collective::allreduce,
                          .blocking = call.blocking,
                          .comm = call.comm,
                          .recv = {call.recv, found.shape, {{0, call.count}}, found.recv},
                          .op = found.reducer ? found.reducer->op : call.op,
                          .entry = found.entry,
                          .no_vote = found.votes ? nullptr : plan::kNoKernel};
  if (!call.in_place()) arguments.send = {call.send, found.shape, {{0, call.count}}, found.send};
  if (found.reducer) arguments.reduction = found.reducer->reduction;
  return perform(job, team, std::move(arguments), call.request);
}

// `forward` makes the MPI's own call, with the operation that it is given.
template <class Forward>
int serve(const Allreduce& call, Forward forward) {
  Job* job = current_job();
  if (job == nullptr) return forward(call.op);
  const auto pass = [&](plan::Reason reason, MPI_Count bytes, MPI_Op op) {
    return pass_to_mpi(*job, call.name, reason, [&] { return bytes; }, [&] { return forward(op); });
  };
  if (call.count < 0 || call.comm == MPI_COMM_NULL) return pass(kInvalid, 0, call.op);

  Team& team = job->teams.find(call.comm);
  const std::optional<Shape> shape = job->datatypes.shape(call.type, call.comm);
  if (!shape) return pass(kInvalid, 0, call.op);
  const MPI_Count bytes = call.count * shape->size;
  if (bytes == 0) return pass(plan::kNoData, 0, call.op);
  if (has_invalid_pointer(call, *shape, team)) return pass(kInvalid, 0, call.op);

  const gpu::Location recv = job->datatypes.locate(call.recv, 0, *shape);
  const gpu::Location send = call.in_place() ? recv : job->datatypes.locate(call.send, 0, *shape);
  const auto reducer = job->datatypes.predefined().reducer(shape->predefined, call.op);
  const bool votes = team.board && plan::allreduce_votes(call.blocking, reducer.has_value(), bytes);
  const std::optional<Entry> entry =
      votes ? team.board->enter(call.blocking, send.on_device() && recv.on_device()) : std::nullopt;
  if (!entry && !send.on_device() && !recv.on_device()) [[likely]] {
    return pass(kHostMemory, bytes, reducer ? reducer->op : call.op);
  }
  return perform_allreduce(*job, team, call, {*shape, send, recv, reducer, votes, entry});
}

}  // namespace

template <class Count>
int allreduce(int (*next)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm),
              const void* send, void* recv, Count count, MPI_Datatype type, MPI_Op op,
              MPI_Comm comm) {
  const Allreduce call{"MPI_Allreduce", true, send, recv, count, type, op, comm, nullptr};
  return guarded(call.name, comm, [&] {
    return serve(call, [&](MPI_Op used) { return next(send, recv, count, type, used, comm); });
  });
}

template <class Count>
int iallreduce(int (*next)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*),
               const void* send, void* recv, Count count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm, MPI_Request* request) {
  const Allreduce call{"MPI_Iallreduce", false, send, recv, count, type, op, comm, request};
  return guarded(call.name, comm, [&] {
    return serve(call,
                 [&](MPI_Op used) { return next(send, recv, count, type, used, comm, request); });
  });
}

// clang-format off
template int allreduce(decltype(&PMPI_Allreduce), const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
template int allreduce(decltype(&PMPI_Allreduce_c), const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm);
template int iallreduce(decltype(&PMPI_Iallreduce), const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*);
template int iallreduce(decltype(&PMPI_Iallreduce_c), const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*);
// clang-format on

}  // namespace pmpiaccel::runtime
