// Takes the steps of a schedule.
#pragma once

#include <mpi.h>

#include <array>
#include <optional>
#include <vector>

#include "exec/resources.h"
#include "plan/schedule.h"

namespace pmpiaccel::exec {

// What a schedule leaves open: the application's addresses and handles.
struct Operands {
  struct Buffer {
    std::uintptr_t address = 0;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    std::shared_ptr<gpu::Context> context;  // null unless it is device memory
  };
  Buffer send;
  Buffer recv;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Op op = MPI_OP_NULL;
  kernels::Reduction reduction{};
  bool blocking = true;
  bool in_place = false;

  // Where kernels run.
  const std::shared_ptr<gpu::Context>& context() const {
    return recv.context ? recv.context : send.context;
  }
};

class Executor {
 public:
  // `turn` is null for a call that has not been agreed. Its lane has the links that the steps need.
  Executor(Resources& resources, const Operands& operands, Turn* turn)
      : resources_(resources), operands_(operands), turn_(turn) {}

  // When it ends, even with an error, nothing touches the buffers any more.
  Task run(const plan::Schedule& schedule);

  // Whether a nonblocking MPI call of the schedule has been made.
  bool started_mpi() const { return started_mpi_; }

 private:
  struct QueueState {
    std::vector<gpu::Marker> marks;  // from the oldest
    bool unmarked_work = false;
  };

  Task take_steps(const plan::Schedule& schedule);
  void abort_peer_work();

  void take(const plan::Copy& step);
  void take(const plan::Mark& step);
  Task take(const plan::Await& step);
  Task take(const plan::Barrier& step);
  void take(const plan::CombineWindows& step);
  void take(const plan::EndTurn& step);
  Task take(const plan::MpiAllreduce& step);
  void take(const plan::MpiAlltoallv& step);
  Task take(const plan::RingAllreduce& step);
  Task take(const plan::NcclAllreduce& step);
  Task take(const plan::NcclExchange& step);

  Task enter_nccl();
  Task nccl_settled();
  // Throws if the work that involves peers will never end.
  void check_peer_work();

  std::uintptr_t address(plan::Place place) const;
  gpu::Context* context(plan::Queue queue) const;
  CUstream stream(plan::Queue queue) const;

  Resources& resources_;
  const Operands& operands_;
  Turn* turn_;
  std::optional<gpu::PinnedPool::Lease> staging_;
  std::array<QueueState, plan::kQueues> queues_;
  // Set once work that involves peers may be running.
  std::shared_ptr<RingLink> ring_;
  std::shared_ptr<NcclLink> nccl_;
  unsigned polls_ = 0;
  bool started_mpi_ = false;
};

}  // namespace pmpiaccel::exec
