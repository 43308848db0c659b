#include "ranks/calls.h"

#include <algorithm>
#include <numeric>

#include "wide.h"

namespace mpitest {
namespace {

Data data_of(const Setup& setup, Data on_one_node) {
  if (setup.data) return *setup.data;
  const bool recv_on_gpu = on_gpu(setup.recv.memory);
  if (!setup.in_place && on_gpu(setup.send.memory) != recv_on_gpu) return Data::mixed;
  if (!recv_on_gpu) return Data::host;
  return is_inter(setup.comm) ? Data::two_groups : on_one_node;
}

std::string describe(const Setup& setup) {
  return text("form ", static_cast<int>(setup.form), ", seed ", setup.seed, ", from ",
              setup.in_place ? "its place" : name_of(setup.send.memory), " + ", setup.send.shift,
              " to ", name_of(setup.recv.memory), " + ", setup.recv.shift);
}

}  // namespace

CheckedCall::CheckedCall(const Setup& setup, MPI_Datatype type)
    : setup_(setup), element_(element_of(type)), peers_(sources_in(setup.comm)) {}

void CheckedCall::allocate(std::int64_t send_bytes, std::int64_t recv_bytes) {
  recv_.emplace(recv_bytes, setup_.recv);
  if (!setup_.in_place) send_.emplace(send_bytes, setup_.send);
  fill();
}

void CheckedCall::fill() {
  if (send_) send_->store(input());
  recv_->store(send_ ? Contents() : input());
}

void CheckedCall::reseed(int seed) {
  setup_.seed = seed;
  fill();
}

void CheckedCall::start() {
  note_call();
  OK(attempt());
}

void CheckedCall::finish() {
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  expect_result();
}

void CheckedCall::run() {
  start();
  finish();
  if (request != MPI_REQUEST_NULL) OK(MPI_Request_free(&request));
}

void CheckedCall::expect_result() const { expect(result()); }
void CheckedCall::expect_untouched() const { expect(send_ ? Contents() : input()); }

void CheckedCall::expect(const Contents& received) const {
  const std::string call = text(name(), ", ", describe(setup_));
  recv_->expect(received, "the receive buffer of " + call);
  if (send_) send_->expect(input(), "the send buffer of " + call);
}

Reduction::Reduction(std::int64_t count, const Setup& setup, MPI_Datatype type, Op op)
    : CheckedCall(setup, type), count_(count), op_(op) {
  allocate(count * element_.bytes, count * element_.bytes);
}

Contents Reduction::result_over(std::span<const int> ranks) const {
  return {{0, count_ * element_.bytes,
           element_.reduce(op_, ranks, scramble(setup_.seed, count_), std::min(count_, kPeriod))}};
}

int Reduction::attempt() {
  const auto call = [this](auto function, auto... last) {
    return function(send(), recv(), count_, element_.type, handle_of(op_), setup_.comm, last...);
  };
  if (setup_.form < Form::wide) {
    return call_in_form(setup_.form, request, call, MPI_Allreduce, MPI_Iallreduce,
                        MPI_Allreduce_init);
  }
  return call_in_form(setup_.form, request, call, WIDE(MPI_Allreduce), WIDE(MPI_Iallreduce),
                      WIDE(MPI_Allreduce_init));
}

void Reduction::note_call() const {
  const bool nccl_has_it = std::ranges::count(element_.nccl_ops, op_) != 0;
  note(call_of(Kind::allreduce, mode_of(setup_.form)),
       count_ == 0 ? Data::none : data_of(setup_, nccl_has_it ? Data::plain : Data::beyond_nccl),
       setup_.comm, count_ * element_.bytes);
}

std::string Reduction::name() const {
  return text("the ", name_of(op_), " of ", count_, " ", element_.name);
}

Exchange::Exchange(const Counts& counts, const Setup& setup, MPI_Datatype type, Blocks blocks)
    : CheckedCall(setup, type),
      from_(lay_out([&](int peer) { return counts(world_rank(), peer); }, blocks, 0)),
      to_(lay_out([&](int peer) { return counts(peer, world_rank()); }, blocks, 1)) {
  for (const int from : peers_) {
    for (const int to : peers_) largest_count_ = std::max(largest_count_, counts(from, to));
  }
  allocate(from_.bytes, to_.bytes);
}

Exchange::Side Exchange::lay_out(const std::function<std::int64_t(int)>& count, Blocks blocks,
                                 int salt) const {
  const auto luck = [&](int peer) {
    return blocks == Blocks::scattered ? scramble(setup_.seed + salt, world_rank(), peer) : 0;
  };
  std::vector<int> order(peers_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int peer) { return std::pair(luck(peer), peer); });
  Side side{std::vector<MPI_Count>(order.size()), std::vector<MPI_Aint>(order.size())};
  MPI_Aint end = 0;
  for (const int peer : order) {
    side.places[peer] = end + static_cast<MPI_Aint>(luck(peer) % 4);
    side.counts[peer] = count(peers_[peer]);
    end = side.places[peer] + side.counts[peer];
  }
  side.bytes = end * element_.bytes;
  side.narrow_counts.assign(side.counts.begin(), side.counts.end());
  side.narrow_places.assign(side.places.begin(), side.places.end());
  return side;
}

Contents Exchange::contents(const Side& side, bool outgoing) const {
  Contents stretches;
  for (std::size_t i = 0; i < peers_.size(); ++i) {
    const std::uint64_t pair = outgoing ? scramble(setup_.seed, world_rank(), peers_[i])
                                        : scramble(setup_.seed, peers_[i], world_rank());
    const std::int64_t bytes = side.counts[i] * element_.bytes;
    Bytes period(std::min(bytes, kPeriod));
    for (std::size_t k = 0; k < period.size(); ++k) period[k] = scramble(pair, k) >> 56;
    stretches.push_back({side.places[i] * element_.bytes, bytes, std::move(period)});
  }
  return stretches;
}

int Exchange::attempt() {
  // In place, the sending half of the arguments must be ignored.
  const auto with = [this](auto counts, auto places) {
    return [=, this](auto function, auto... last) {
      const bool sends = !setup_.in_place;
      return function(send(), sends ? (from_.*counts).data() : nullptr,
                      sends ? (from_.*places).data() : nullptr,
                      sends ? element_.type : MPI_DATATYPE_NULL, recv(), (to_.*counts).data(),
                      (to_.*places).data(), element_.type, setup_.comm, last...);
    };
  };
  if (setup_.form < Form::wide) {
    return call_in_form(setup_.form, request, with(&Side::narrow_counts, &Side::narrow_places),
                        MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init);
  }
  return call_in_form(setup_.form, request,
                      with(std::get<kHasWideCalls>(std::pair(&Side::narrow_counts, &Side::counts)),
                           std::get<kHasWideCalls>(std::pair(&Side::narrow_places, &Side::places))),
                      WIDE(MPI_Alltoallv), WIDE(MPI_Ialltoallv), WIDE(MPI_Alltoallv_init));
}

void Exchange::note_call() const {
  note(call_of(Kind::alltoallv, mode_of(setup_.form)),
       largest_count_ > 0 ? data_of(setup_, Data::plain) : Data::none, setup_.comm,
       std::reduce(from_.counts.begin(), from_.counts.end()) * element_.bytes,
       largest_count_ * element_.bytes);
}

void try_each_call(Setup setup) {
  for (const Form form : kBlockingAndNot) {
    setup.form = form;
    Reduction(37, setup).run();
    Reduction(form == Form::blocking ? kLargeInts : kMediumInts, setup).run();
  }
  setup.form = Form::blocking;
  const auto uneven = [](int from, int to) { return 1 + (from + to) * 97 % 300; };
  Exchange(uneven, setup, MPI_INT, Blocks::scattered).run();
}

}  // namespace mpitest
