// The steps that the CPU and the MPI take.
#include "exec/executor.h"
#include "exec/host_reduce.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::exec {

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
  swap_bytes(pointer({plan::Role::window, step.own_offset}), theirs, step.bytes);
}

void Executor::take(const plan::FoldPieces& step) {
  const std::int64_t bytes = step.first.bytes;
  for (int rank = 1; rank < call_.ranks; ++rank) {
    std::byte* next = pointer(step.first.place + rank * bytes);
    if (call_.kernels_reduce) {
      reduce_into(next, next - bytes, bytes, operands_.reduction);
    } else {
      check_mpi(PMPI_Reduce_local_c(next - bytes, next, bytes / call_.recv.layout->size(),
                                    operands_.recv.type, operands_.op));
    }
  }
}

// For a persistent call, the first use only makes the request.
template <auto Blocking, auto Nonblocking, auto Init, class... Arguments>
Task Executor::call_mpi(Arguments... arguments) {
  if (operands_.mode == Mode::blocking) {
    check_mpi(Blocking(arguments..., operands_.comm));
    co_return;
  }
  if (operands_.mode == Mode::nonblocking) {
    check_mpi(Nonblocking(arguments..., operands_.comm, &request_));
  } else if (request_ != MPI_REQUEST_NULL) {
    check_mpi(PMPI_Start(&request_));
  } else {
    check_mpi(Init(arguments..., operands_.comm, operands_.info, &request_));
    co_return;
  }
  started_mpi_ = true;
  // An error from here on belongs to the application's Wait or Test.
  co_await next_poll();
  co_await until([this] {
    int complete = 0;
    check_mpi(PMPI_Test(&request_, &complete, MPI_STATUS_IGNORE));
    return complete != 0;
  });
}

Task Executor::take(const plan::MpiAllreduce& step) {
  const void* from = step.from == step.to ? MPI_IN_PLACE : pointer(step.from);
  return call_mpi<PMPI_Allreduce_c, PMPI_Iallreduce_c, PMPI_Allreduce_init_c>(
      from, pointer(step.to), step.count, operands_.recv.type, operands_.op);
}

void Executor::take(const plan::MpiAllgather& step) {
  check_mpi(PMPI_Allgather_c(pointer(step.from.place), step.from.bytes, MPI_BYTE, pointer(step.to),
                             step.from.bytes, MPI_BYTE, operands_.comm));
}

Task Executor::take(const plan::MpiAlltoallv& step) {
  auto& [from, to] = vectors_;
  const auto fill = [](VectorArguments& vectors, const plan::MpiAlltoallv::Side& side) {
    if (!vectors.counts.empty()) return;
    for (const plan::Block& block : side.blocks) {
      vectors.counts.push_back(block.count);
      vectors.displacements.push_back(block.displacement);
    }
  };
  fill(from, step.from);
  fill(to, step.to);
  const bool in_place = operands_.in_place && step.from.place == step.to.place;
  const void* send = in_place ? MPI_IN_PLACE : pointer(step.from.place);
  return call_mpi<PMPI_Alltoallv_c, PMPI_Ialltoallv_c, PMPI_Alltoallv_init_c>(
      send, from.counts.data(), from.displacements.data(),
      step.from.packed ? MPI_PACKED : operands_.send.type, pointer(step.to.place), to.counts.data(),
      to.displacements.data(), step.to.packed ? MPI_PACKED : operands_.recv.type);
}

}  // namespace pmpiaccel::exec
