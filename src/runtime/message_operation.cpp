#include "runtime/message_operation.h"

#include <algorithm>
#include <cstring>

#include "exec/mpi_error.h"
#include "plan/short_message.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;

// Of a message that is too long, some MPIs keep what fits and others nothing, and the status
// doesn't tell which. So a stand-in begins with this until the MPI writes to it.
constexpr std::uint64_t kUnwritten = 0xD1B5'4A32'9C87'E6F3;

bool is_truncation(int code) {
  int error_class = MPI_SUCCESS;
  PMPI_Error_class(code, &error_class);
  return error_class == MPI_ERR_TRUNCATE;
}

}  // namespace

MessageOperation::MessageOperation(Job& job, Team* team, CallArguments&& arguments,
                                   const Staging& staging)
    : StagedOperation(job, team, std::move(arguments), staging),
      posts_at_once_(call_.send.memory == plan::Memory::none && !call_.result_is_read &&
                     !staging.mpi_takes_it) {
  if (operands_.handed.status == MPI_STATUS_IGNORE) operands_.handed.status = &status_;
}

exec::Task MessageOperation::run() {
  exec::make_empty(status_);
  if (posts_at_once_) entry_.note_ready();  // it doesn't wait for the GPU first
  if (!posts_at_once_) co_await exec::until([this] { return application_work_is_done(); });
  if (error_) co_return;

  const std::span<const plan::Step> steps = executor_->steps();
  const auto mpi_call = std::ranges::find_if(
      steps, [](const plan::Step& step) { return std::holds_alternative<plan::MpiCall>(step); });
  const auto& stand_in = std::get<plan::MpiCall>(*mpi_call).recv;
  if (stand_in) {
    const std::span<std::byte> start = first_bytes(*stand_in);
    std::memcpy(start.data(), &kUnwritten, start.size());
  }
  int truncation = MPI_SUCCESS;
  try {
    co_await executor_->run(nullptr, {steps.begin(), mpi_call + 1});
  } catch (const exec::MpiError& error) {
    if (!is_truncation(error.code)) throw;
    truncation = error.code;
  }
  if (stand_in)
    co_await copy_back(*stand_in, {mpi_call + 1, steps.end()}, truncation != MPI_SUCCESS);
  if (error_) co_return;
  conclude(choice_);
  check_mpi(truncation);
}

exec::Task MessageOperation::copy_back(const plan::MpiCall::StandIn& stand_in,
                                       std::span<const plan::Step> whole, bool truncated) {
  const std::int64_t bytes = received_bytes(stand_in, truncated);
  if (bytes <= 0) co_return;
  co_await exec::until([this] { return application_work_is_done(); });
  if (error_) co_return;
  plan::Schedule start;
  if (bytes < call_.recv.total_bytes()) {
    start = plan::short_copy_back(*call_.recv.layout, stand_in, bytes);
    whole = start.steps;
  }
  co_await executor_->run(nullptr, whole);
}

std::span<std::byte> MessageOperation::first_bytes(const plan::MpiCall::StandIn& stand_in) const {
  const std::int64_t offset = stand_in.packed ? 0 : call_.recv.layout->lower();
  return {executor_->pointer(stand_in.origin + offset),
          std::min<std::size_t>(sizeof kUnwritten, call_.recv.total_bytes())};
}

std::int64_t MessageOperation::received_bytes(const plan::MpiCall::StandIn& stand_in,
                                              bool truncated) const {
  // MPICH leaves the status of MPI_Isendrecv unset, so its stand-in starts out as a copy.
  if (call_.result_is_read && !call_.blocking) return call_.recv.total_bytes();
  if (truncated) {
    const std::span<std::byte> start = first_bytes(stand_in);
    return std::memcmp(start.data(), &kUnwritten, start.size()) == 0 ? 0 : call_.recv.total_bytes();
  }
  int cancelled = 0;
  MPI_Count bytes = 0;
  // A blocking call can't be cancelled, and need not clear that flag.
  if (!call_.blocking) check_mpi(PMPI_Test_cancelled(&status_, &cancelled));
  if (cancelled == 0) check_mpi(PMPI_Get_elements_x(operands_.handed.status, MPI_BYTE, &bytes));
  return bytes;
}

}  // namespace pmpiaccel::runtime
