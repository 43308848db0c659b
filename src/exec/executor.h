// Takes the steps of a schedule.
#pragma once

#include <mpi.h>

#include <array>
#include <span>
#include <vector>

#include "exec/operands.h"
#include "exec/resources.h"
#include "plan/schedule.h"

namespace pmpiaccel::exec {

// A persistent call runs its executor many times. One that makes MPI calls must be used, and
// destroyed, by application threads only.
class Executor {
 public:
  // For a persistent call, this makes the MPI's own persistent request if the schedule has one.
  Executor(Resources& resources, const plan::Call& call, const Operands& operands,
           plan::Schedule schedule);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // `turn` is null for a call that has not been agreed; its lane has the links that the steps need.
  // When the task ends, even with an error, nothing of this rank's touches the buffers any more.
  Task run(Turn* turn) { return run(turn, steps()); }
  // The same for some of the schedule's steps, or for others on its staging.
  Task run(Turn* turn, std::span<const plan::Step> steps);
  std::span<const plan::Step> steps() const { return schedule_.steps; }
  std::byte* pointer(plan::Place place) const {
    return reinterpret_cast<std::byte*>(address(place));
  }

  // Whether it holds so little that it may be kept in case its call is made again.
  bool is_small() const { return !staging_ && steps().size() <= 16; }

  // Whether this run has started a nonblocking MPI call.
  bool started_mpi() const { return started_mpi_; }
  // Of a run that has failed: whether it has left out a call of the MPI's.
  bool owes_mpi_call() const { return owes_mpi_call_; }
  int cancel_mpi() { return PMPI_Cancel(&request_); }

 private:
  struct Milestone {
    gpu::Marker marker;
    kernels::Stamp serial;  // of the last kernel before it; 0 for none
  };
  struct QueueState {
    std::vector<Milestone> marks;  // from the oldest
    bool unmarked_work = false;
  };
  struct Message {
    MPI_Request request;
    bool incoming;
  };

  // executor.cpp
  Task start(const plan::Step& step);
  void lease_staging();
  void abort_peer_work(const std::exception& cause);
  // For each poll of a wait for the GPU. Throws if its work will never end.
  void keep_watch();
  void take(const plan::Mark& step);
  Task take(const plan::Await& step);
  Task take(const plan::Barrier& step);
  void take(const plan::EndTurn& step);
  std::uintptr_t address(plan::Place place) const;
  bool on_device(plan::Place place) const;
  gpu::Context* context(plan::Queue queue) const;
  CUstream stream(plan::Queue queue) const;

  // copy_steps.cpp
  void take(const plan::Copy& step);
  // Takes the copies of short rows that the steps begin with, together. Returns how many there
  // were.
  std::size_t copy_short_rows(std::span<const plan::Step> steps);
  gpu::Rectangle rectangle_of(const plan::Copy& step) const;
  gpu::Context& ready_for(const plan::Copy& step);

  // host_steps.cpp
  void take(const plan::CombineWindows& step);
  void take(const plan::SwapWindows& step);
  void take(const plan::FoldPieces& step);
  void take(const plan::MpiAllreduce& step) const;
  Task take(const plan::MpiAllgather& step);
  Task take(const plan::MpiCall& step);
  template <class Make>
  Task call_mpi(Make make);

  // message_steps.cpp
  void take(const plan::Send& step);
  void take(const plan::Receive& step);
  Task take(const plan::AwaitMessages& step);
  template <class Function>
  void start_message(Function function, int peer, plan::Region region, bool incoming);
  Task abandon_messages();

  // device_steps.cpp
  void take(const plan::Accumulate& step);
  void take(const plan::SharedReduce& step);
  void take(const plan::SharedScatter& step);
  void take(const plan::SharedExchange& step);
  void take(const plan::SharedTranspose& step);
  Task take(const plan::ReturnBuffers& step);
  Task take(const plan::DeviceAllreduce& step);
  Task take(const plan::DeviceExchange& step);
  Task launch_allreduce(const plan::DeviceAllreduce& step);
  Task launch_direct(const plan::DeviceExchange& step);
  template <class Kind>
  Kind& hold_link(const Lane& lane, plan::Facility facility) {
    resources_.node->throw_if_broken();
    link_ = lane.links[index_of(facility)];
    return static_cast<Kind&>(*link_);
  }
  bool may_launch();
  void note_launch();
  Task await_kernel();

  // nccl_steps.cpp
  Task take(const plan::NcclRooted& step);
  Task nccl_allreduce(const plan::DeviceAllreduce& step);
  Task nccl_exchange(const plan::DeviceExchange& step);
  NcclLink& hold_nccl(plan::Facility facility);
  template <class Launch>
  Task call_nccl(bool is_first, Launch launch);
  Task launch_elsewhere(std::function<void(gpu::NcclCommunicator&)> launch);

  Resources& resources_;
  const plan::Call& call_;
  const Operands& operands_;
  plan::Schedule schedule_;
  std::unique_ptr<gpu::PinnedPool::Lease> staging_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  // Of a persistent MpiAllgather. The MPI reads them until its request is freed.
  std::array<std::vector<int>, 3> counts_and_places_;

  // Of one run.
  Turn* turn_ = nullptr;
  std::array<QueueState, plan::kQueues> queues_;
  std::vector<Message> messages_;  // from the oldest
  std::shared_ptr<Link> link_;     // set once work that waits for peers may be running
  gpu::NcclCommunicator* nccl_ = nullptr;
  gpu::Workspace* workspace_ = nullptr;  // set while a kernel of ours may be running
  kernels::Stamp serial_ = 0;
  unsigned polls_ = 0;
  bool started_mpi_ = false;
  bool owes_mpi_call_ = false;
  bool called_nccl_ = false;
};

}  // namespace pmpiaccel::exec
