#include "runtime/verified_operation.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "exec/mpi_error.h"
#include "exec/own_requests.h"
#include "runtime/job.h"
#include "runtime/tolerance.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;

// Bytes, and pairs, may stand for other types.
bool has_one_meaning(const Testimony::Type& type) {
  using kernels::Element;
  return type.kind > 1 + static_cast<int>(Element::i8) &&
         type.kind <= 1 + static_cast<int>(Element::c64);
}

}  // namespace

VerifiedOperation::VerifiedOperation(Job& job, Team& team, CallArguments&& arguments,
                                     const Description& call, const Buffers& buffers,
                                     Plainly plainly)
    : Operation(job, &team, arguments),
      plainly_(plainly),
      place_of_request_(call.invocation.request),
      own_(testify(job.datatypes, call, buffers, team)),
      received_type_(type_of(buffers.recv)),
      shadow_comm_(operands_.comm) {
  or_end_job([&] { describe(arguments, true); });
  plan::Schedule schedule;
  if (compares(call, team)) {
    exchanges_ = !call.op;
    if (call.op) {
      reducer_ = job.datatypes.predefined().reducer(buffers.send.shape().predefined, *call.op);
    }
    if (exchanges_) own_.balance = plan::ballot_for(call_).balance;
    if (own_.overrun.bytes == 0 && (exchanges_ || reducer_.known)) {
      copies_ = plan::add_host_copies(schedule, call_);
    }
  }
  or_end_job([&] { executor_.emplace(resources_, call_, operands_, std::move(schedule)); });
  if (operands_.mode != Mode::persistent) return;
  check_mpi(plainly_());
  request_ = *place_of_request_;
  // Persistent calls may be started in any order, and the MPI's nonblocking ones may not.
  // A duplicate would run the callbacks of the application's attributes.
  check_mpi(PMPI_Comm_split(operands_.comm, 0, team.rank, &shadow_comm_));
}

VerifiedOperation::~VerifiedOperation() {
  // A collective call can't be cancelled, so the MPI may yet write there.
  if (shadow_ && !shadow_->requests.empty()) std::ignore = shadow_.release();
  if (operands_.mode != Mode::persistent || under_way_) return;
  PMPI_Request_free(&request_);
  PMPI_Comm_free(&shadow_comm_);
}

void VerifiedOperation::start(const std::shared_ptr<Operation>& /*self*/) {
  if (std::exchange(under_way_, true)) throw Error("the request has been given up after an error");
  begin();
  made_ = false;
  shadow_ = std::make_unique<Shadow>();
  set_task(run());
  if (!call_.blocking) job_.progress->wait_until([this] { return poll() || made_; });
}

exec::Task VerifiedOperation::run() {
  owes_mpi_call_ = true;  // peers wait for this rank's testimony
  co_await exec::until([this] { return application_work_is_done(); });
  if (error_) co_return;
  const std::span<const plan::Step> steps = executor_->steps();
  co_await executor_->run(nullptr, steps.first(copies_.steps_for_input));
  start_testimonies();
  owes_mpi_call_ = false;
  // Any other must start all that it needs before it returns, and so learns of a mistake only
  // later.
  if (call_.blocking) {
    co_await finish_shadow(1);
    check_agreement();
  } else {
    own_.overrun.throw_if_any();
  }
  if (reducer_.known) start_reference();
  make_call();
  if (!call_.blocking) {
    co_await exec::next_poll();
    co_await finish_shadow(1);
    check_agreement();
    co_await exec::until([this] {
      int complete = 0;
      check_mpi(PMPI_Test(&request_, &complete, MPI_STATUS_IGNORE));
      return complete != 0;
    });
  }
  co_await finish_shadow(shadow_->requests.size());
  under_way_ = false;
  co_await executor_->run(nullptr, steps.subspan(copies_.steps_for_input));
  if (exchanges_) compare_exchange();
  if (reducer_.known) compare_reduction();
}

// Waits for this many of the oldest.
exec::Task VerifiedOperation::finish_shadow(std::size_t requests) {
  for (; requests > 0; --requests) {
    co_await exec::until([this] {
      int complete = 0;
      check_mpi(exec::test_own(shadow_->requests.data(), &complete));
      if (complete == 0 && call_.blocking && has_timed_out()) give_up();
      return complete != 0;
    });
    shadow_->requests.erase(shadow_->requests.begin());
  }
}

void VerifiedOperation::give_up() {
  const std::string cause =
      watch_->expiry() + ": a rank was late, which PMPIACCEL_VERIFY can't name";
  if (resources_.node) resources_.node->halt(cause);
  throw Error(cause);
}

// The same call of the MPI's whatever the application's, so that ranks in different ones meet.
void VerifiedOperation::start_testimonies() {
  auto& [told, heard, expected, magnitudes, requests] = *shadow_;
  told.assign(team_->peers, own_);
  heard.resize(told.size());
  for (int peer = 0; exchanges_ && own_.overrun.bytes == 0 && peer < team_->peers; ++peer) {
    const bool as_before = peer > 0 && call_.send.blocks[peer] == call_.send.blocks[peer - 1];
    told[peer].block_bytes = call_.send.bytes(peer);
    told[peer].block_hash =
        as_before ? told[peer - 1].block_hash : hash_of_block(copies_.input, peer);
  }
  check_mpi(PMPI_Ialltoall(told.data(), sizeof own_, MPI_BYTE, heard.data(), sizeof own_, MPI_BYTE,
                           shadow_comm_, &requests.emplace_back()));
}

void VerifiedOperation::start_reference() {
  const plan::Layout& layout = *call_.send.layout;
  const std::int64_t count = call_.send.blocks[0].count;
  const std::byte* input = executor_->pointer(copies_.input.place);
  auto& [told, heard, expected, magnitudes, requests] = *shadow_;
  expected.assign(input, input + count * layout.extent());
  magnitudes = Tolerance{reducer_.reduction, layout, call_.ranks}.magnitudes(input, count);
  sum_up(expected.data(), count, layout.extent(), operands_.send.type, reducer_.op);
  sum_up(magnitudes.data(), std::ssize(magnitudes), sizeof(double), MPI_DOUBLE, MPI_SUM);
}

void VerifiedOperation::sum_up(void* values, std::int64_t count, std::int64_t extent,
                               MPI_Datatype type, MPI_Op op) {
  constexpr std::int64_t kMostAtOnce = 1 << 26;
  for (std::int64_t done = 0; done < count; done += kMostAtOnce) {
    check_mpi(PMPI_Iallreduce(MPI_IN_PLACE, static_cast<std::byte*>(values) + done * extent,
                              static_cast<int>(std::min(kMostAtOnce, count - done)), type, op,
                              shadow_comm_, &shadow_->requests.emplace_back()));
  }
}

void VerifiedOperation::make_call() {
  check_mpi(operands_.mode == Mode::persistent ? PMPI_Start(&request_) : plainly_());
  if (operands_.mode == Mode::nonblocking) request_ = *place_of_request_;
  made_ = true;
}

void VerifiedOperation::check_agreement() const {
  require_agreement(own_, shadow_->heard, exchanges_ ? &call_.recv : nullptr);
}

void VerifiedOperation::compare_reduction() const {
  const plan::Layout& layout = *call_.send.layout;
  const auto [first, count] = call_.kept();
  const std::span<const double> magnitudes = shadow_->magnitudes;
  const auto difference = Tolerance{reducer_.reduction, layout, call_.ranks}.first_difference(
      executor_->pointer(copies_.result.place), shadow_->expected.data() + first * layout.extent(),
      count, magnitudes.subspan(magnitudes.empty() ? 0 : first));
  if (difference) throw Error(*difference);
}

void VerifiedOperation::compare_exchange() const {
  for (int rank = 0; rank < call_.ranks; ++rank) {
    const Testimony& sender = shadow_->heard[rank];
    if (sender.block_bytes == 0) continue;
    if (has_one_meaning(sender.type) && has_one_meaning(received_type_) &&
        sender.type.kind != received_type_.kind) {
      throw Error(
          fmt::format("the ranks disagree on the datatype: rank {} of the communicator "
                      "sends {}, and this one expects {}",
                      rank, sender.type.name.data(), received_type_.name.data()));
    }
    if (sender.block_hash != hash_of_block(copies_.result, rank)) {
      throw Error(
          fmt::format("the block from rank {} of the communicator is not what that rank "
                      "had in its buffer when it made the call",
                      rank));
    }
  }
}

std::uint64_t VerifiedOperation::hash_of_block(const plan::PlainBlocks::Side& side,
                                               int peer) const {
  const auto [start, bytes] = side.blocks[peer];
  if (bytes == 0) return 0;
  return hash_bytes(executor_->pointer(side.place + start), bytes);
}

}  // namespace pmpiaccel::runtime
