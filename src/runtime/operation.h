// A call that isn't simply the MPI's. Blocking, nonblocking and persistent calls differ only in who
// polls it, and how often it is started.
#pragma once

#include <atomic>
#include <optional>

#include "exec/executor.h"
#include "exec/progress.h"
#include "runtime/buffers.h"
#include "runtime/errors.h"
#include "runtime/ledger.h"

namespace pmpiaccel::runtime {

// See plan::Call.
struct CallArguments {
  Invocation invocation;
  Collective collective;
  BufferArgument send;
  BufferArgument recv;
  bool in_place = false;
  bool keeps_layout = false;
  bool result_is_read = false;
  bool is_collective = true;
  int root = 0;
  std::vector<plan::Block> parts;
  std::int64_t reported_bytes = 0;
  std::optional<Stages> earlier;  // of a call that has voted already
};

class Operation : public exec::Work {
 public:
  // On an application thread, whose streams and context it takes note of. Afterwards a blocking
  // call is to be polled by that thread; any other is under way.
  virtual void start(const std::shared_ptr<Operation>& self) = 0;
  // Whether the library's thread advances it. If not, only Wait and Test do.
  virtual bool runs_by_itself() const { return false; }

  virtual bool is_voting_across_nodes() const { return false; }

  bool poll() noexcept final;
  // For an application thread that waits: returns whether it has finished.
  bool check() { return runs_by_itself() ? finished_.load(std::memory_order_acquire) : poll(); }

  const Stages& stages() const { return entry_.stages(); }
  bool failed() const { return error_ != nullptr; }
  // Passes its error, if it has one, to the communicator's handler. Returns the MPI error code.
  int report() const { return error_ ? raise(name_, error_comm(), error_) : MPI_SUCCESS; }
  MPI_Comm error_comm() const { return team_ && team_->freed ? MPI_COMM_SELF : operands_.comm; }

 protected:
  // `team` may be null for a call that is local.
  Operation(Job& job, Team* team, CallArguments& arguments);

  // Fills in the buffers. `moves_host_bytes` says that the MPI won't.
  void describe(CallArguments& arguments, bool moves_host_bytes);
  // Puts others of the same shape, and of a predefined type, in their place.
  void bind(const Whereabouts& send, const Whereabouts& recv);
  bool uses_device() const { return !application_work_.empty(); }

  // Marks the application's work that the call must wait for.
  void begin(std::exception_ptr error = nullptr);
  void set_task(exec::Task task);
  bool application_work_is_done();
  // The MPI's collectives and messages match by order, so its call can't be left for later.
  void wait_until_mpi_has_started();
  // For a failure that has kept this rank out of the MPI's call, which peers make. They can't be
  // told, so this reports the error and ends the job. It returns if no peer is left waiting.
  void end_job_if_peers_wait(const std::exception_ptr& error) const noexcept;
  // Runs what must succeed for this rank to join that call.
  void or_end_job(auto prepare) const try { prepare(); } catch (...) {
    end_job_if_peers_wait(std::current_exception());
    throw;
  }
  // Nothing of the call runs any more.
  virtual void release() {}
  // For each poll that finds the call unfinished.
  virtual void keep_watch() { has_timed_out(); }
  bool has_timed_out() { return watch_ && watch_->has_expired(); }

  plan::Wishes wishes(std::int64_t size) const;
  bool is_refused(const plan::Choice& choice) const;
  // Throws if the call was refused, and otherwise notes it for the report.
  void conclude(const plan::Choice& choice) const;

  Job& job_;
  exec::Resources& resources_;
  std::shared_ptr<Team> team_;
  plan::Call call_;
  exec::Operands operands_;
  std::optional<exec::Executor> executor_;
  std::exception_ptr error_;
  Ledger::Entry entry_;
  // Of one start: peers make the MPI's call, and the executor, which would join them, hasn't run.
  bool owes_mpi_call_ = false;
  std::optional<exec::Watchdog::Watch> watch_;

 private:
  struct ApplicationWork {
    std::shared_ptr<gpu::Context> context;
    gpu::Marker marker;
  };

  plan::Buffer buffer_of(BufferArgument& argument, bool moves_host_bytes) const;
  void bind(const Whereabouts& found, const plan::Buffer& buffer, exec::Operands::Buffer& operand);
  void order_after_parts(const BufferArgument& argument, const plan::Buffer& buffer);
  void order_after(const std::shared_ptr<gpu::Context>& context);

  void begin_watch();

  const char* name_;
  bool is_collective_;
  std::int64_t reported_bytes_;
  std::optional<Stages> earlier_;
  std::vector<ApplicationWork> application_work_;  // one for each context of the buffers

  // Of one start.
  std::atomic<bool> finished_ = true;
  exec::Task task_;
};

}  // namespace pmpiaccel::runtime
