#include "runtime/staged_operation.h"

namespace pmpiaccel::runtime {
namespace {

constexpr plan::Algorithm kOwnCall{.route = Route::pmpi};

// Open MPI frees a persistent request that has failed, and its arguments are gone by then.
constexpr auto kRefuseRestart = [](const Handed& /*with*/) -> int {
  throw Error("the MPI has freed this persistent request after an error");
};

}  // namespace

StagedOperation::StagedOperation(Job& job, Team* team, CallArguments&& arguments,
                                 const Staging& staging)
    : Operation(job, team, arguments) {
  or_end_job([&] { prepare(arguments, staging); });
}

void StagedOperation::prepare(CallArguments& arguments, const Staging& staging) {
  describe(arguments, false);
  operands_.handed = staging.handed;
  operands_.forward = staging.forward;
  const bool has_routes = call_.collective != Collective::other;
  choice_ =
      staging.mpi_takes_it
          ? plan::Choice{&kOwnCall, plan::kMpiTakesIt, false}
          : plan::choose_without_vote(staging.reason, has_routes ? wishes(0).forced : std::nullopt);
  plan::Schedule schedule =
      staging.mpi_takes_it ? plan::Schedule{.steps = {plan::MpiCall{}}} : plan::whole_call(call_);
  // Peers may be in the MPI's call, so even a refused one must be made.
  if (is_refused(choice_)) discard_result(schedule);
  executor_.emplace(resources_, call_, operands_, std::move(schedule));
  if (operands_.mode == Mode::persistent) operands_.forward = kRefuseRestart;
}

void StagedOperation::start(const std::shared_ptr<Operation>& /*self*/) {
  begin();
  entry_.show(name_of(choice_.algorithm->route));
  set_task(run());
  if (!call_.blocking) wait_until_mpi_has_started();
}

exec::Task StagedOperation::run() {
  co_await exec::until([this] { return application_work_is_done(); });
  owes_mpi_call_ = error_ != nullptr;
  if (error_) co_return;
  co_await executor_->run(nullptr);
  conclude(choice_);
}

}  // namespace pmpiaccel::runtime
