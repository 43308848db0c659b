#include <cstring>

#include "race/buffer.h"
#include "race/calls.h"

namespace race {
namespace {

// The arithmetic is written again here, so that the kernels' own is not the judge.
template <class T>
struct Sum {
  static constexpr Operator kOperator = Operator::sum;
  static constexpr std::size_t kDataEnd = sizeof(T);
  static Sum from(std::uint32_t bits, unsigned /*rank*/) { return {static_cast<T>(bits)}; }
  void add(const Sum& later) { value += later.value; }
  void store(std::byte* to) const { std::memcpy(to, &value, sizeof value); }

  T value;
};

template <class T>
struct Greatest {
  static constexpr Operator kOperator = Operator::maxloc;
  static constexpr std::size_t kIndexAt = std::max(sizeof(T), sizeof(int));
  static constexpr std::size_t kDataEnd = kIndexAt + sizeof(int);
  static Greatest from(std::uint32_t bits, unsigned rank) {
    return {static_cast<T>(bits % 5), static_cast<int>(rank)};
  }
  void add(const Greatest& later) {
    if (later.value > value) *this = later;
  }
  void store(std::byte* to) const {
    std::memcpy(to, &value, sizeof value);
    std::memcpy(to + kIndexAt, &index, sizeof index);
  }

  T value;
  int index;
};

struct Vector {
  Buffers buffers;
  Operands operands;
};

template <class T>
Vector vector_of(const Call& call, unsigned rank, unsigned ranks) {
  const std::size_t count = parts(call.bytes, sizeof(T));
  const std::size_t bytes = (count - 1) * sizeof(T) + T::kDataEnd;
  Buffers buffers(call, rank, bytes, bytes);
  for (std::size_t i = 0; i < count; ++i) {
    const auto input = [&](unsigned of) { return T::from(datum(call, of, i), of); };
    input(rank).store(buffers.send.actual() + i * sizeof(T));
    input(rank).store(buffers.send.expected() + i * sizeof(T));
    T total = input(0);
    for (unsigned other = 1; other < ranks; ++other) total.add(input(other));
    total.store(buffers.recv().expected() + i * sizeof(T));
  }
  const Operands operands{
      buffers.send.device(), buffers.recv().device(), bytes, {call.element, T::kOperator}};
  return {std::move(buffers), operands};
}

Vector make_vector(const Call& call, unsigned rank, unsigned ranks) {
  switch (call.element) {
    case Element::u32:
      return vector_of<Sum<std::uint32_t>>(call, rank, ranks);
    case Element::i16_i32:
      return vector_of<Greatest<std::int16_t>>(call, rank, ranks);
    case Element::f64_i32:
      return vector_of<Greatest<double>>(call, rank, ranks);
    default:
      return vector_of<Sum<std::uint8_t>>(call, rank, ranks);
  }
}

void launch_oneshot(const Turn& turn, const Operands& operands) {
  std::uint64_t& next_round = turn.self.next_round[turn.call.group];
  OneshotArgs args = oneshot_args(turn.group, operands, next_round);
  std::ranges::transform(turn.peers, args.mailboxes, [&](const Peer& peer) {
    return peer.workspace + mailbox_offset(turn.call.group);
  });
  next_round += args.rounds;
  count_if(args.rounds > 2, coverage.several_oneshot_rounds);
  count_if(args.first_round >> 32 != next_round >> 32, coverage.wrapped_flags);
  turn.self.launch(turn.call, args);
}

void launch_sliced(const Turn& turn, const Operands& operands) {
  const Group& group = turn.group;
  const SlicedArgs args = turn.call.kernel == Kernel::twoshot
                              ? twoshot_args(group, operands, turn.peers)
                              : ring_args(group, operands, turn.peers[receiver_of(group, 0)],
                                          turn.peers[sender_of(group, 0)]);
  count_if(args.slicing.rounds > kSlotsPerLane, coverage.reused_slots);
  count_if(args.slicing.slices_per_chunk == 2, coverage.two_slices_per_chunk);
  turn.self.launch(turn.call, args);
}

}  // namespace

bool allreduce(const Turn& turn, const Wait& wait) {
  const Vector own = make_vector(turn.call, turn.group.rank, turn.group.ranks);
  (turn.call.kernel == Kernel::oneshot ? launch_oneshot : launch_sliced)(turn, own.operands);
  wait();
  return own.buffers.right();
}

bool shared_allreduce(const Turn& turn, const Wait& wait) {
  if (turn.group.rank != 0) return true;
  // More operands than the kernel loads at once.
  SharedReduceArgs args{
      .launch = {.blocks = 3}, .sources = turn.group.ranks + 2, .targets = turn.group.ranks + 2};
  std::vector<Vector> all;
  for (unsigned rank = 0; rank < args.sources; ++rank) {
    const Operands& operands =
        all.emplace_back(make_vector(turn.call, rank, args.sources)).operands;
    args.bytes = operands.bytes;
    args.reduction = operands.reduction;
    args.inputs[rank] = operands.send;
    args.outputs[rank] = operands.recv;
  }
  turn.self.launch(turn.call, args);
  wait();
  return std::ranges::all_of(all, &Buffers::right, &Vector::buffers);
}

bool shared_reduce_scatter(const Turn& turn, const Wait& wait) {
  if (turn.group.rank != 0) return true;
  const unsigned ranks = turn.group.ranks + 2;
  SharedScatterArgs args{.launch = {.blocks = 3}, .sources = ranks, .parts = ranks};
  std::vector<Vector> all;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    auto& [buffers, operands] = all.emplace_back(make_vector(turn.call, rank, ranks));
    // Later parts are longer. Each stays where it was, and the rest of the output is untouched.
    const auto start_of = [&, bytes = operands.bytes](unsigned part) {
      return part == ranks ? bytes : bytes * part * part / ranks / ranks / kPackBytes * kPackBytes;
    };
    const std::uint64_t start = start_of(rank);
    const std::uint64_t end = start_of(rank + 1);
    Buffer& output = buffers.recv();
    std::copy(output.actual(), output.actual() + start, output.expected());
    std::copy(output.actual() + end, output.actual() + operands.bytes, output.expected() + end);
    args.reduction = operands.reduction;
    args.inputs[rank] = operands.send;
    args.part[rank] = {operands.recv + start, start, end - start};
  }
  turn.self.launch(turn.call, args);
  wait();
  return std::ranges::all_of(all, &Buffers::right, &Vector::buffers);
}

}  // namespace race
