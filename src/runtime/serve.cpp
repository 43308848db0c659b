#include "runtime/serve.h"

#include "runtime/errors.h"
#include "runtime/message_operation.h"
#include "runtime/mpich_faults.h"
#include "runtime/routed_operation.h"
#include "runtime/routing.h"
#include "runtime/shortcut.h"
#include "runtime/verified_operation.h"

namespace pmpiaccel::runtime {
namespace {

// MPICH refuses an Alltoallv with one base address and one array of counts, wherever its blocks
// are.
#ifdef MPICH
constexpr bool kMpiRefusesOneBase = true;
#else
constexpr bool kMpiRefusesOneBase = false;
#endif

// Of the calls that have no GPU route, those that every GPU-aware MPI is known to take: messages,
// Alltoallw unless it is persistent, and the blocking scans.
bool suits_aware_mpi(const Description& call) {
  if (call.flow == Flow::message) return true;
  if (call.collective != Collective::other || call.flow == Flow::local ||
      call.flow == Flow::among_neighbours) {
    return false;
  }
  const Mode mode = call.invocation.mode;
  return mode == Mode::blocking || (mode == Mode::nonblocking && !call.op);
}

// One call on its way.
class Service {
 public:
  Service(Job& job, const Description& call, exec::Forward forward)
      : job_(job),
        call_(call),
        how_(call.invocation),
        forward_(forward),
        handed_(own_arguments(call)),
        team_(call.is_collective() ? &job.teams.find(how_.comm) : nullptr),
        buffers_(job.datatypes, call, team_) {}

  int run() { return job_.settings.verify && buffers_.valid() ? verify() : run_plainly(); }

  // Makes the MPI's own call, or one in its place that the MPI gets right.
  int operator()(const Handed& with) const {
    const bool may_swap = call_.is_collective() && buffers_.valid();
    const auto code = may_swap ? call_in_place_of(call_, with, *team_) : std::nullopt;
    return code ? *code : forward_(with);
  }

 private:
  int run_plainly() {
    // MPICH 4.0 forgets this check in most reductions, and crashes.
    const bool mpi_checks =
        call_.collective == Collective::allreduce && how_.mode != Mode::blocking;
    if (!buffers_.valid() && !mpi_checks && call_.op && !call_.recv.counts &&
        call_.recv.count < 0) {
      return raise(how_.comm, MPI_ERR_COUNT);
    }
    if (!buffers_.valid()) return pass(plan::kInvalid);
    if (is_aliased()) {
      if (buffers_.on_device()) return raise(how_.comm, MPI_ERR_BUFFER);
      if (buffers_.has_bytes()) return pass(plan::kInvalid);
      // This is legal, but MPICH refuses it.
      handed_.send = &handed_;
    }
    const std::optional<MPI_Count> size = common_size(call_, buffers_);
    if (size == 0) return pass(plan::kNoData);
    if (call_.op) find_reducer();
    Admission admission{nullptr, plan::kOnlyStaged};
    if (call_.collective != Collective::other) admission = admit(size);
    if (team_ != nullptr) team_->last_call_on_host = !buffers_.on_device();
    if (!admission.track && !ordered_) return make_own_call(admission.no_vote);
    return route(std::move(admission));
  }

  int verify() {
    if (team_ == nullptr) {
      find_overrun(job_.datatypes, buffers_).throw_if_any();
      return run_plainly();
    }
    const auto plainly = [this] { return run_plainly(); };
    auto operation = std::make_shared<VerifiedOperation>(
        job_, *team_,
        VerifiedOperation::compares(call_, *team_)
            ? routed_arguments(call_, buffers_, *team_)
            : natural_arguments(job_.datatypes, call_, buffers_),
        call_, buffers_, plainly);
    return how_.mode == Mode::blocking ? run_to_end(*operation) : hand_over(std::move(operation));
  }

  MPI_Count bytes_sent() const {
    return call_.sends_result ? buffers_.recv.bytes() : bytes_to_send(buffers_);
  }

  int make_own_call(plan::Reason reason) {
    const bool is_message = call_.flow == Flow::message;
    if (team_ == nullptr && buffers_.has_bytes()) last_message_on_host = !buffers_.on_device();
    if (!buffers_.on_device())
      return pass(buffers_.has_bytes() ? plan::kHostMemory : plan::kNoData);
    const Staging staging{reason, job_.mpi_is_gpu_aware && suits_aware_mpi(call_), handed_, *this};
    if (staging.mpi_takes_it && job_.settings.order == Order::none) return pass(plan::kMpiTakesIt);
    CallArguments arguments = natural_arguments(job_.datatypes, call_, buffers_);
    if (!is_message) return perform<StagedOperation>(std::move(arguments), staging);
    // Only to tell whether the communicator has been freed when an error is reported.
    if (how_.mode != Mode::blocking && how_.comm != MPI_COMM_SELF)
      team_ = &job_.teams.identify(how_.comm);
    return perform<MessageOperation>(std::move(arguments), staging);
  }

  int pass(plan::Reason reason) {
    if (!job_.ledger.enabled()) return (*this)(handed_);
    Ledger::Entry entry(job_.ledger, how_.name);
    entry.begin(call_.is_collective() ? how_.comm : MPI_COMM_NULL, earlier_);
    entry.show(name_of(Route::pmpi));
    const int code = (*this)(handed_);
    entry.record(Route::pmpi, reason, buffers_.valid() ? bytes_sent() : 0);
    return code;
  }

  // MPICH's test, for the calls whose two buffers hold as much.
  bool is_aliased() const {
    const Side& send = call_.send;
    const Side& recv = call_.recv;
    const bool all_to_all =
        (call_.collective == Collective::alltoallv || call_.collective == Collective::alltoall) &&
        send.count == recv.count && send.counts == recv.counts && send.type == recv.type &&
        (kMpiRefusesOneBase || send.displacements == recv.displacements);
    const bool reduces = call_.op && buffers_.send.bytes() > 0 && buffers_.recv.bytes() > 0;
    return send.buffer == recv.buffer && (team_ == nullptr || !team_->inter) &&
           (all_to_all || (reduces && send.buffer != MPI_BOTTOM));
  }

  void find_reducer() {
    const Examined& side = buffers_.send.used() ? buffers_.send : buffers_.recv;
    reducer_ = job_.datatypes.predefined().reducer(side.shape().predefined, *call_.op);
    handed_.op = reducer_.op;
    const bool in_order = call_.collective == Collective::allreduce ||
                          (call_.collective != Collective::other && !team_->inter);
    ordered_ = job_.settings.reproducible && reducer_.rounds && in_order;
  }

  Admission admit(std::optional<MPI_Count> size) {
    if (const plan::Reason reason = plan::never_votes({.collective = call_.collective,
                                                       .blocking = how_.mode == Mode::blocking,
                                                       .nodes = team_->nodes(),
                                                       .bytes = size.value_or(0),
                                                       .kernels_reduce = reducer_.known,
                                                       .ordered = ordered_})) {
      return {nullptr, reason};
    }
    return team_->admit(how_.mode, call_.collective, size.value_or(0), ordered_ || wants_vote());
  }

  // A rank without bytes can't tell where the others' are. It can wait and see in a blocking call,
  // and otherwise goes by its last one.
  bool wants_vote() {
    if (buffers_.has_bytes()) {
      team_->last_vote_on_host = buffers_.send.on_host() || buffers_.recv.on_host();
      return !team_->last_vote_on_host;
    }
    if (team_->roster) return false;
    CUcontext context = nullptr;
    return how_.mode == Mode::blocking ||
           (!team_->last_vote_on_host && gpu::driver.loaded &&
            gpu::driver.current_context.unchecked(&context) == CUDA_SUCCESS && context != nullptr);
  }

  int route(Admission admission) {
    const Signature signature(call_, buffers_, *team_, admission);
    std::shared_ptr<RoutedOperation> operation = team_->repeats.find(signature);
    const bool is_new = !operation;
    if (is_new) {
      operation = std::make_shared<RoutedOperation>(
          job_, team_, amended(routed_arguments(call_, buffers_, *team_)),
          Routing{std::move(admission), reducer_, ordered_});
    } else {
      operation->repeat_on(buffers_);
    }
    const int code = how_.mode == Mode::blocking ? run_to_end(*operation) : hand_over(operation);
    // An error handler may have freed the communicator.
    if (is_new && code == MPI_SUCCESS) team_->repeats.keep(signature, operation);
    if (how_.mode != Mode::blocking || operation->passed_on() == nullptr) return code;
    sizes_differ_ = operation->sizes_differ();
    earlier_ = operation->stages();
    return make_own_call(operation->passed_on());
  }

  CallArguments&& amended(CallArguments&& arguments) const {
    if (job_.ledger.enabled()) arguments.reported_bytes = bytes_sent();
    arguments.earlier = earlier_;
    // The MPI may fill only the start of a block, and the rest must come back as it was.
    arguments.result_is_read |= sizes_differ_;
    return std::move(arguments);
  }

  template <class Kind>
  int perform(CallArguments&& arguments, const Staging& staging) {
    if (how_.mode != Mode::blocking) {
      return hand_over(std::make_shared<Kind>(job_, team_, amended(std::move(arguments)), staging));
    }
    Kind operation(job_, team_, amended(std::move(arguments)), staging);
    return run_to_end(operation);
  }

  int run_to_end(Operation& operation) const {
    operation.start(nullptr);
    if (operation.is_voting_across_nodes()) {
      job_.progress->wait_for_vote(
          [&] { return operation.poll() || !operation.is_voting_across_nodes(); });
    }
    job_.progress->wait_until([&] { return operation.poll(); });
    return operation.report();
  }

  // Gives the application its request.
  int hand_over(std::shared_ptr<Operation> operation) const {
    if (how_.mode == Mode::persistent) {
      *how_.request = job_.requests.add_persistent(std::move(operation), how_.comm);
      return MPI_SUCCESS;
    }
    operation->start(operation);
    // The MPI has refused the arguments.
    if (!operation->runs_by_itself() && operation->failed()) return operation->report();
    *how_.request = job_.requests.add(std::move(operation));
    return MPI_SUCCESS;
  }

  Job& job_;
  const Description& call_;
  const Invocation& how_;
  exec::Forward forward_;
  Handed handed_;
  Team* team_;
  Buffers buffers_;
  Reducer reducer_{MPI_OP_NULL};
  bool ordered_ = false;
  bool sizes_differ_ = false;
  std::optional<Stages> earlier_;
};

}  // namespace

int serve(const Description& call, exec::Forward forward) noexcept {
  const Invocation& how = call.invocation;
  return guarded(how.name, how.comm, [&] {
    Job* job = current_job();
    if (job == nullptr || how.comm == MPI_COMM_NULL ||
        (how.mode != Mode::blocking && how.request == nullptr)) {
      return forward(own_arguments(call));
    }
    return Service(*job, call, forward).run();
  });
}

}  // namespace pmpiaccel::runtime
