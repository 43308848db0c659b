#include "runtime/routing.h"

namespace pmpiaccel::runtime {
namespace {

using Form = Side::Form;

std::vector<plan::Block> parts_of(const Description& call, MPI_Count total, int ranks) {
  if (call.collective == Collective::allreduce) return {};
  std::vector<plan::Block> parts(ranks);
  if (call.flow == Flow::to_root) {
    parts[call.root].count = total;
    return parts;
  }
  MPI_Count start = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    parts[rank] = {start, call.send.counts ? call.send.counts[rank] : call.send.count};
    start += parts[rank].count;
  }
  return parts;
}

// A side with one block has that for every peer, or for the root alone.
std::vector<plan::Block> for_each_peer(const Examined& side, int ranks, std::optional<int> only,
                                       std::optional<int> block) {
  std::vector<plan::Block> blocks(ranks);
  if (side.side().form == Form::one) block = 0;
  for (int peer = 0; side.used() && peer < ranks; ++peer) {
    if (only.value_or(peer) == peer) blocks[peer] = side.block(block.value_or(peer));
  }
  return blocks;
}

}  // namespace

std::optional<MPI_Count> common_size(const Description& call, const Buffers& buffers) {
  if (call.collective == Collective::other || !has_common_size(call.collective))
    return std::nullopt;
  return std::max(buffers.send.largest_block(), buffers.recv.largest_block());
}

MPI_Count bytes_to_send(const Buffers& buffers) {
  if (!buffers.own_block_stays) return buffers.send.bytes();
  return buffers.send.block(buffers.own_block).count * buffers.send.shape().size;
}

CallArguments natural_arguments(Datatypes& datatypes, const Description& call,
                                const Buffers& buffers) {
  CallArguments arguments{
      .invocation = call.invocation,
      .collective = call.collective,
      .send = buffers.send.argument(datatypes),
      .recv = buffers.recv.argument(datatypes),
      .in_place = buffers.in_place,
      .keeps_layout = call.keeps_layout || call.op || call.recv.form == Form::typed,
      .result_is_read = call.result_is_read,
      .is_collective = call.is_collective()};
  // Each rank may choose for itself in these, and MPICH 4.0 can crash if it works in place.
  if (call.collective == Collective::reduce || call.collective == Collective::reduce_scatter) {
    arguments.in_place = false;
  }
  if (buffers.own_block_stays) {
    plan::Block& own = arguments.recv.blocks[buffers.own_block];
    arguments.send = buffers.send.argument({own});
    own.count = 0;
  }
  return arguments;
}

CallArguments routed_arguments(const Description& call, const Buffers& buffers, const Team& team) {
  CallArguments arguments{.invocation = call.invocation,
                          .collective = call.collective,
                          .in_place = buffers.in_place && !buffers.own_block_stays};
  if (call.flow != Flow::among_all) arguments.root = call.root;
  if (call.op) {
    arguments.send = buffers.send.argument({buffers.send.block(0)});
    arguments.recv = buffers.recv.argument({buffers.recv.block(0)});
    arguments.recv.shape = arguments.send.shape;
    arguments.parts = parts_of(call, arguments.send.blocks[0].count, team.peers);
    return arguments;
  }
  const auto root_if = [&](Flow flow) {
    return call.flow == flow ? std::optional(call.root) : std::nullopt;
  };
  auto sends = for_each_peer(buffers.send, team.peers, root_if(Flow::to_root),
                             buffers.own_block_stays ? std::optional(team.rank) : std::nullopt);
  auto receives = for_each_peer(buffers.recv, team.peers, root_if(Flow::from_root), std::nullopt);
  if (buffers.own_block_stays || !buffers.recv.used()) sends[team.rank].count = 0;
  if (buffers.own_block_stays) receives[team.rank].count = 0;
  arguments.send = buffers.send.argument(std::move(sends));
  arguments.recv = buffers.recv.argument(std::move(receives));
  return arguments;
}

}  // namespace pmpiaccel::runtime
