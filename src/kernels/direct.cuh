// An exchange between GPUs: every block carries the same share of every message.
#pragma once

#include "kernels/channel.cuh"

namespace pmpiaccel::kernels {

__device__ __forceinline__ void direct(const DirectArgs& args, unsigned block) {
  const unsigned lanes = args.connections.lanes;
  const unsigned blocks = args.launch.blocks;
  const auto slice_of = [&](const Message& message, std::uint64_t round) {
    return Slice(round * blocks + block, message.slice_bytes, message.bytes);
  };
  const auto rounds_of = [&](const Message& message) {
    const std::uint64_t skipped = std::uint64_t{block} * message.slice_bytes;
    const std::uint64_t per_round = std::uint64_t{blocks} * message.slice_bytes;
    return message.bytes > skipped ? (message.bytes - skipped - 1) / per_round + 1 : 0;
  };
  const auto any_has = [&](const Message* messages, std::uint64_t round) {
    bool some = false;
    for (unsigned lane = 0; lane < lanes; ++lane) some |= slice_of(messages[lane], round).bytes > 0;
    return some;
  };
  Channel channel(
      args.launch, args.connections, block,
      [&](unsigned lane) { return rounds_of(args.sends[lane]); },
      [&](unsigned lane) { return rounds_of(args.receives[lane]); });

  // Receiving lags behind sending, so that it seldom waits, and in place overwrites only what has
  // been sent.
  const unsigned lag = any_has(args.sends, 1) ? 2 : 1;
  for (std::uint64_t step = 0;; ++step) {
    const bool sends = any_has(args.sends, step);
    const bool receives = step >= lag && any_has(args.receives, step - lag);
    const Slice own = slice_of(args.own_from, step);
    if (!sends && !receives && own.bytes == 0 && step >= lag) break;

    if (!channel.acquire(receives, sends)) return;
    for_each_lane(lanes, args.crews, [&](unsigned lane, Crew crew) {
      if (const Slice out = slice_of(args.sends[lane], step); out.bytes > 0) {
        copy(crew, channel.outbox(lane), args.sends[lane].address + out.offset, out.bytes);
      }
      if (const Slice in = slice_of(args.receives[lane], step - lag); receives && in.bytes > 0) {
        copy(crew, args.receives[lane].address + in.offset, channel.inbox(lane), in.bytes);
      }
    });
    channel.release(receives, sends);
    // While those are on their way.
    copy(whole_block(), args.own_to + own.offset, args.own_from.address + own.offset, own.bytes);
  }
  finish(args.launch);
}

}  // namespace pmpiaccel::kernels
