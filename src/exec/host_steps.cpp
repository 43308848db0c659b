// The steps that the CPU and the MPI take.
#include <algorithm>

#include "exec/executor.h"
#include "exec/host_reduce.h"
#include "exec/mpi_error.h"
#include "exec/own_requests.h"
#include "exec/portable_mpi.h"

namespace pmpiaccel::exec {

namespace {

// Puts a datatype of that many packed bytes in the place of another, unless they are 0. The MPI
// keeps it for as long as a call needs it.
class PackedType {
 public:
  PackedType(MPI_Count bytes, MPI_Datatype& replaced) {
    if (bytes == 0) return;
    check_mpi(PMPI_Type_contiguous_c(bytes, MPI_PACKED, &type_));
    PMPI_Type_commit(&type_);
    replaced = type_;
  }
  PackedType(const PackedType&) = delete;
  PackedType& operator=(const PackedType&) = delete;
  ~PackedType() {
    if (type_ != MPI_DATATYPE_NULL) PMPI_Type_free(&type_);
  }

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

}  // namespace

void Executor::take(const plan::CombineWindows& step) {
  std::vector<std::byte*> parts;
  for (const int member : turn_->lane().members()) {
    parts.push_back(resources_.node->window(member) + step.offset);
  }
  reduce_into_all(parts, step.bytes, operands_.reduction);
}

void Executor::take(const plan::SwapWindows& step) {
  std::byte* theirs =
      resources_.node->window(turn_->lane().members()[step.peer]) + step.peer_offset;
  std::swap_ranges(theirs, theirs + step.bytes, pointer({plan::Role::window, step.own_offset}));
}

void Executor::take(const plan::FoldPieces& step) {
  const std::int64_t bytes = step.first.bytes;
  for (int rank = 1; rank < call_.ranks; ++rank) {
    std::byte* next = pointer(step.first.place + rank * bytes);
    if (call_.kernels_reduce) {
      reduce_into(next, next - bytes, bytes, operands_.reduction);
    } else {
#ifdef OPEN_MPI  // It would crash.
      if (!exists(MPI_COMM_SELF)) throw Error("a reproducible sum of this type needs MPI_Init");
#endif
      check_mpi(PMPI_Reduce_local(next - bytes, next,
                                  static_cast<int>(bytes / call_.send.layout->size()),
                                  operands_.send.type, operands_.handed.op));
    }
  }
}

// `make` makes the call, with a request unless it is blocking. For a persistent call, the first use
// only makes the request.
template <class Make>
Task Executor::call_mpi(Make make) {
  if (operands_.mode == Mode::persistent && request_ != MPI_REQUEST_NULL) {
    check_mpi(PMPI_Start(&request_));
  } else {
    check_mpi(make());
    if (operands_.mode != Mode::nonblocking) co_return;
  }
  started_mpi_ = true;
  // An error from here on belongs to the application's Wait or Test.
  co_await next_poll();
  co_await until([this] {
    int complete = 0;
    check_mpi(test_own(&request_, &complete, operands_.handed.status));
    return complete != 0;
  });
}

Task Executor::take(const plan::MpiCall& step) {
  return call_mpi([this, &step] {
    Handed handed = operands_.handed;
    handed.request = &request_;
    const PackedType send_type(step.send && step.send->packed ? call_.send.layout->size() : 0,
                               handed.send_type);
    const PackedType recv_type(step.recv && step.recv->packed ? call_.recv.layout->size() : 0,
                               handed.recv_type);
    if (step.send) handed.send = pointer(step.send->origin);
    if (step.recv) handed.recv = pointer(step.recv->origin);
    return operands_.forward(handed);
  });
}

void Executor::take(const plan::MpiAllreduce& step) const {
  check_mpi(PMPI_Allreduce(MPI_IN_PLACE, pointer(step.place), static_cast<int>(step.count),
                           operands_.send.type, operands_.handed.op, operands_.comm));
}

// Its pieces are below 2 GiB, and so is their sum in a call that doesn't block.
Task Executor::take(const plan::MpiAllgather& step) {
  return call_mpi([this, &step] {
    const std::byte* from = pointer(step.from.place);
    std::byte* to = pointer(step.to);
    const int bytes = static_cast<int>(step.from.bytes);
    if (operands_.mode == Mode::blocking)
      return PMPI_Allgather(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, operands_.comm);
    if (operands_.mode == Mode::nonblocking)
      return PMPI_Iallgather(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, operands_.comm, &request_);
    // MPICH 4.0's persistent Allgather gives wrong results when it is started again.
    auto& [counts, from_places, to_places] = counts_and_places_;
    counts.assign(call_.ranks, bytes);
    from_places.assign(call_.ranks, 0);
    for (int peer = 0; peer < call_.ranks; ++peer) to_places.push_back(peer * bytes);
    return PMPI_Alltoallv_init(from, counts.data(), from_places.data(), MPI_BYTE, to, counts.data(),
                               to_places.data(), MPI_BYTE, operands_.comm, operands_.info,
                               &request_);
  });
}

}  // namespace pmpiaccel::exec
