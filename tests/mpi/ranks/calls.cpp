#include "ranks/calls.h"

#include <algorithm>
#include <numeric>

namespace mpitest {
namespace {

bool is_blocking(Form form) { return form == Form::blocking || form == Form::wide; }

Data data_of(const Setup& setup, Data on_one_node) {
  if (setup.data) return *setup.data;
  const bool recv_on_gpu = on_gpu(setup.recv.memory);
  if (!setup.in_place && on_gpu(setup.send.memory) != recv_on_gpu) return Data::mixed;
  if (!recv_on_gpu) return Data::host;
  return is_inter(setup.comm) ? Data::spread : on_one_node;
}

std::string describe(const Setup& setup) {
  return text("form ", static_cast<int>(setup.form), ", seed ", setup.seed, ", from ",
              setup.in_place ? "its place" : name_of(setup.send.memory), " + ", setup.send.shift,
              " to ", name_of(setup.recv.memory), " + ", setup.recv.shift);
}

template <class T>
std::vector<int> narrowed(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

Reduction::Reduction(std::int64_t count, const Setup& setup, MPI_Datatype type, Op op)
    : count_(count),
      setup_(setup),
      element_(element_of(type)),
      op_(op),
      sources_(sources_in(setup.comm)),
      recv_(count * element_.bytes, setup.recv) {
  if (!setup.in_place) send_.emplace(count * element_.bytes, setup.send).store(input());
  recv_.store(setup.in_place ? input() : Contents());
}

Contents Reduction::result_over(std::span<const int> ranks) const {
  return {{0, count_ * element_.bytes,
           element_.reduce(op_, ranks, scramble(setup_.seed, count_), std::min(count_, kPeriod))}};
}

Contents Reduction::input() const { return result_over(std::array{world_rank()}); }

int Reduction::attempt() {
  const int count = static_cast<int>(count_);
  MPI_Datatype type = element_.type;
  MPI_Op op = handle_of(op_);
  switch (setup_.form) {
    case Form::blocking:
      return MPI_Allreduce(send(), recv(), count, type, op, setup_.comm);
    case Form::nonblocking:
      return MPI_Iallreduce(send(), recv(), count, type, op, setup_.comm, &request);
    case Form::wide:
      return MPI_Allreduce_c(send(), recv(), count_, type, op, setup_.comm);
    case Form::wide_nonblocking:
      break;
  }
  return MPI_Iallreduce_c(send(), recv(), count_, type, op, setup_.comm, &request);
}

void Reduction::start() {
  const bool nccl_has_it = std::ranges::count(element_.nccl_ops, op_) != 0;
  note(is_blocking(setup_.form) ? Call::allreduce : Call::iallreduce,
       count_ == 0 ? Data::none : data_of(setup_, nccl_has_it ? Data::plain : Data::beyond_nccl),
       setup_.comm, count_ * element_.bytes);
  OK(attempt());
}

void Reduction::finish() {
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  expect_result();
}

void Reduction::run() {
  start();
  finish();
}

void Reduction::expect_result() const { expect(result_over(sources_)); }
void Reduction::expect_untouched() const { expect(send_ ? Contents() : input()); }

void Reduction::expect(const Contents& received) const {
  const std::string call =
      text("the ", name_of(op_), " of ", count_, " ", element_.name, ", ", describe(setup_));
  recv_.expect(received, "the receive buffer of " + call);
  if (send_) send_->expect(input(), "the send buffer of " + call);
}

Exchange::Exchange(const Counts& counts, const Setup& setup, MPI_Datatype type, Blocks blocks)
    : setup_(setup),
      element_(element_of(type)),
      peers_(sources_in(setup.comm)),
      from_(lay_out([&](int peer) { return counts(world_rank(), peer); }, blocks, 0)),
      to_(lay_out([&](int peer) { return counts(peer, world_rank()); }, blocks, 1)),
      recv_(to_.bytes, setup.recv) {
  for (const int from : peers_) {
    for (const int to : peers_) any_bytes_ |= counts(from, to) > 0;
  }
  if (!setup.in_place) send_.emplace(from_.bytes, setup.send).store(contents(from_, true));
  recv_.store(setup.in_place ? contents(to_, true) : Contents());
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
  const auto call = [this](auto function, const auto& send_counts, const auto& send_places,
                           const auto& counts, const auto& places) {
    return function(send_ ? send_->data() : MPI_IN_PLACE, send_ ? send_counts.data() : nullptr,
                    send_ ? send_places.data() : nullptr, send_ ? element_.type : MPI_DATATYPE_NULL,
                    recv_.data(), counts.data(), places.data(), element_.type, setup_.comm);
  };
  if (setup_.form >= Form::wide) {
    return call(MPI_Alltoallv_c, from_.counts, from_.places, to_.counts, to_.places);
  }
  return call(MPI_Alltoallv, narrowed(from_.counts), narrowed(from_.places), narrowed(to_.counts),
              narrowed(to_.places));
}

void Exchange::start() {
  note(Call::alltoallv, any_bytes_ ? data_of(setup_, Data::plain) : Data::none, setup_.comm,
       std::reduce(from_.counts.begin(), from_.counts.end()) * element_.bytes);
  OK(attempt());
}

void Exchange::run() {
  start();
  expect_result();
}

void Exchange::expect_result() const { expect(contents(to_, false)); }
void Exchange::expect_untouched() const { expect(send_ ? Contents() : contents(to_, true)); }

void Exchange::expect(const Contents& received) const {
  const std::string call = text("an exchange of ", element_.name, ", ", describe(setup_));
  recv_.expect(received, "the receive buffer of " + call);
  if (send_) send_->expect(contents(from_, true), "the send buffer of " + call);
}

void try_each_call(Setup setup) {
  for (const Form form : kBlockingAndNot) {
    setup.form = form;
    for (const std::int64_t count : {std::int64_t{37}, kLargeInts}) Reduction(count, setup).run();
  }
  const auto uneven = [](int from, int to) { return 1 + (from + to) * 97 % 300; };
  Exchange(uneven, setup, MPI_INT, Blocks::scattered).run();
}

}  // namespace mpitest
