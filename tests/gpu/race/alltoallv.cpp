#include "race/buffer.h"
#include "race/calls.h"

namespace race {
namespace {

// In place, MPI asks for the same size both ways.
std::size_t bytes_between(const Call& call, unsigned from, unsigned to) {
  if (call.in_place && from < to) std::swap(from, to);
  switch (call.pattern) {
    case Pattern::skewed:
      return from == 1 ? call.bytes : call.bytes / (7 + 2 * from + to);
    case Pattern::sparse:
      return from == to + 1 || to == from + 2 ? call.bytes : 0;
    default:
      return call.bytes;
  }
}

// A rank's messages, by peer, with offsets for addresses and a gap after each.
std::vector<Message> lay_out(const Call& call, unsigned rank, unsigned ranks, bool sends) {
  std::vector<Message> messages;
  Address offset = 0;
  for (unsigned peer = 0; peer < ranks; ++peer) {
    const std::size_t bytes =
        sends ? bytes_between(call, rank, peer) : bytes_between(call, peer, rank);
    messages.push_back({offset, bytes});
    offset += (parts(bytes, kPackBytes) + 1) * kPackBytes;
  }
  return messages;
}

std::size_t extent(const std::vector<Message>& messages) {
  return messages.back().address + messages.back().bytes;
}

struct Part {
  Part(const Call& call, unsigned rank, unsigned ranks)
      : sends(lay_out(call, rank, ranks, true)),
        receives(lay_out(call, rank, ranks, false)),
        buffers(call, rank, extent(sends), extent(receives)) {
    const auto write = [&](std::byte* buffer, const Message& message, unsigned from, unsigned to) {
      for (std::size_t i = 0; i < message.bytes; ++i) {
        buffer[message.address + i] = static_cast<std::byte>(datum(call, from * ranks + to, i));
      }
    };
    for (unsigned peer = 0; peer < ranks; ++peer) {
      write(buffers.send.actual(), sends[peer], rank, peer);
      write(buffers.send.expected(), sends[peer], rank, peer);
      write(buffers.recv().expected(), receives[peer], peer, rank);
      sends[peer].address += buffers.send.device();
      receives[peer].address += buffers.recv().device();
    }
  }

  std::vector<Message> sends;
  std::vector<Message> receives;
  Buffers buffers;
};

}  // namespace

bool alltoallv(const Turn& turn, const Wait& wait) {
  const Call& call = turn.call;
  std::uint64_t largest = 0;
  std::vector<Shares> shares;
  for (Group other = turn.group; shares.size() < other.ranks;) {
    other.rank = shares.size();
    const std::vector<Message> receives = lay_out(call, other.rank, other.ranks, false);
    largest = std::max(largest, std::ranges::max(receives, {}, &Message::bytes).bytes);
    shares.push_back(shares_by_bytes(other, receives));
  }
  if (!divides_by_bytes(turn.group, largest)) shares.clear();
  count_if(!shares.empty(), coverage.shares_by_bytes);

  const Part own(call, turn.group.rank, turn.group.ranks);
  turn.self.launch(call, direct_args(turn.group, {own.sends, own.receives, largest, call.in_place},
                                     turn.peers, shares));
  wait();
  return own.buffers.right();
}

bool shared_alltoallv(const Turn& turn, const Wait& wait) {
  if (turn.group.rank != 0) return true;
  const unsigned ranks = turn.group.ranks + 1;
  std::vector<Part> all;
  all.reserve(ranks);
  for (unsigned rank = 0; rank < ranks; ++rank) all.emplace_back(turn.call, rank, ranks);

  SharedMoveArgs args{.launch = {.blocks = 3}, .swaps = turn.call.in_place};
  std::uint64_t total = 0;
  for (unsigned from = 0; from < ranks; ++from) {
    for (unsigned to = args.swaps ? from + 1 : 0; to < ranks; ++to) {
      const Message& sent = all[from].sends[to];
      if (sent.bytes == 0) continue;
      total += sent.bytes;
      args.piece[args.pieces++] = {all[to].receives[from].address, sent.address, total};
    }
  }
  if (args.pieces > 0) turn.self.launch(turn.call, args);
  wait();
  return std::ranges::all_of(all, &Buffers::right, &Part::buffers);
}

}  // namespace race
