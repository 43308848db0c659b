// One collective call that involves device memory, from the vote to the result. Blocking and
// nonblocking calls differ only in who polls it.
#pragma once

#include <atomic>
#include <optional>

#include "exec/executor.h"
#include "exec/progress.h"
#include "runtime/datatypes.h"
#include "runtime/errors.h"
#include "runtime/ledger.h"
#include "runtime/teams.h"

namespace pmpiaccel::runtime {

struct Job;

// One of the application's buffers, as a wrapper finds it.
struct BufferArgument {
  const void* address;
  Shape shape;
  std::vector<plan::Block> blocks;
  std::optional<gpu::Location> location;  // empty if no byte of it is used
};

struct CallArguments {
  const char* name;
  Collective collective;
  bool blocking;
  MPI_Comm comm;
  std::optional<BufferArgument> send;  // empty in place
  BufferArgument recv;
  MPI_Op op = MPI_OP_NULL;
  std::optional<kernels::Reduction> reduction;
  std::optional<Entry> entry;
  plan::Reason no_vote = nullptr;  // why there is no entry
};

class Operation final : public exec::Work {
 public:
  // On the calling thread, whose streams and context it takes note of.
  Operation(Job& job, Team& team, CallArguments arguments);

  bool poll() noexcept override;
  // Any thread may ask.
  bool finished() const { return finished_.load(std::memory_order_acquire); }
  const std::exception_ptr& error() const { return error_; }
  // Passes its error, if it has one, to the communicator's handler. Returns the MPI error code.
  int report() const { return error_ ? raise(name_, error_comm(), error_) : MPI_SUCCESS; }
  MPI_Comm error_comm() const { return team_->freed ? MPI_COMM_SELF : operands_.comm; }

  // One that doesn't vote makes MPI calls, so only application threads may poll it.
  const Track* track() const { return entry_ ? entry_->track : nullptr; }
  bool started_mpi() const { return executor_ && executor_->started_mpi(); }

 private:
  void describe(BufferArgument argument, plan::Buffer& buffer, exec::Operands::Buffer& operand);
  void order_after(const std::shared_ptr<gpu::Context>& context);

  exec::Task run();
  exec::Task agree();
  exec::Task connect(const plan::Algorithm& algorithm);
  plan::Ballot ballot() const;

  Job& job_;
  std::shared_ptr<Team> team_;
  const char* name_;
  Ledger::Clock::time_point started_;
  plan::Call call_;
  exec::Operands operands_;
  // Where this rank would run kernels. One that moves no bytes offers its current context.
  std::shared_ptr<gpu::Context> context_;
  std::vector<std::pair<std::shared_ptr<gpu::Context>, gpu::Marker>> application_work_;
  std::optional<Entry> entry_;
  plan::Situation situation_;
  std::optional<exec::Turn> turn_;
  std::optional<exec::Executor> executor_;
  std::exception_ptr error_;
  std::atomic<bool> finished_ = false;
  exec::Task task_;
};

}  // namespace pmpiaccel::runtime
