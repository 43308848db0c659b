// Schedules whose data stay in device memory.
#include <algorithm>

#include "plan/algorithms.h"

namespace pmpiaccel::plan {
namespace {

template <class Allreduce>
Schedule single_step_allreduce(const Call& call) {
  const Place to{Role::recv, 0};
  Place from{call.in_place ? Role::recv : Role::send, 0};
  const std::int64_t bytes = call.recv.bytes(0);
  Schedule schedule;
  schedule.steps.reserve(3);
  if (call.two_gpus) {
    schedule.steps.emplace_back(Copy{Queue::device, to, from, bytes});
    from = to;
  }
  schedule.steps.emplace_back(Allreduce{to, from, bytes});
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

// NCCL doesn't skip empty messages, so both ends leave them out.
void add_message(std::vector<NcclExchange::Message>& messages, NcclExchange::Message message) {
  if (message.bytes > 0) messages.push_back(message);
}

void exchange_between_buffers(const Call& call, Schedule& schedule) {
  NcclExchange exchange;
  for (int peer = 0; peer < call.ranks; ++peer) {
    const Place from{Role::send, call.send.start(peer)};
    const Place to{Role::recv, call.recv.start(peer)};
    if (peer != call.rank) {
      add_message(exchange.sends, {peer, from, call.send.bytes(peer)});
      add_message(exchange.receives, {peer, to, call.recv.bytes(peer)});
    } else if (call.recv.bytes(peer) > 0) {
      schedule.steps.emplace_back(Copy{Queue::device, to, from, call.recv.bytes(peer)});
    }
  }
  if (!exchange.sends.empty() || !exchange.receives.empty()) {
    schedule.steps.emplace_back(std::move(exchange));
  }
}

// NCCL has no in-place exchange, so each piece leaves from a copy in scratch. The two ends of a
// pair hold the same number of bytes and so cut the same pieces.
void exchange_in_place(const Call& call, Schedule& schedule) {
  const std::int64_t piece = kScratchBytes / call.ranks / 256 * 256;
  for (std::int64_t done = 0;; done += piece) {
    NcclExchange exchange;
    for (int peer = 0; peer < call.ranks; ++peer) {
      const std::int64_t bytes = std::min(piece, call.recv.bytes(peer) - done);
      if (peer == call.rank || bytes <= 0) continue;
      const Place own{Role::recv, call.recv.start(peer) + done};
      const Place copy{Role::scratch, peer * piece};
      schedule.steps.emplace_back(Copy{Queue::device, copy, own, bytes});
      exchange.sends.push_back({peer, copy, bytes});
      exchange.receives.push_back({peer, own, bytes});
    }
    if (exchange.sends.empty()) return;
    schedule.steps.emplace_back(std::move(exchange));
  }
}

}  // namespace

Schedule ring_allreduce(const Call& call, const Tally& /*tally*/) {
  return single_step_allreduce<RingAllreduce>(call);
}

Schedule nccl_allreduce(const Call& call, const Tally& /*tally*/) {
  return single_step_allreduce<NcclAllreduce>(call);
}

Schedule nccl_alltoallv(const Call& call, const Tally& /*tally*/) {
  Schedule schedule;
  if (call.in_place) {
    exchange_in_place(call, schedule);
  } else {
    exchange_between_buffers(call, schedule);
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

}  // namespace pmpiaccel::plan
