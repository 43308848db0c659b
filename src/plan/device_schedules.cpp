// Schedules whose data stay in device memory.
#include <algorithm>

#include "plan/algorithms.h"
#include "plan/copies.h"

namespace pmpiaccel::plan {
namespace {

DeviceExchange exchange_of(Route route, const Call& call, const Tally& tally) {
  DeviceExchange exchange{route, std::vector<Region>(call.ranks), std::vector<Region>(call.ranks),
                          tally.largest};
  for (int peer = 0; peer < call.ranks; ++peer) {
    exchange.sends[peer] = {{send_role(call), call.send.start(peer)}, call.send.bytes(peer)};
    exchange.receives[peer] = {{Role::recv, call.recv.start(peer)}, call.recv.bytes(peer)};
  }
  return exchange;
}

void add_unless_empty(Schedule& schedule, DeviceExchange exchange) {
  if (std::ranges::any_of(exchange.sends, &Region::bytes) ||
      std::ranges::any_of(exchange.receives, &Region::bytes)) {
    schedule.steps.emplace_back(std::move(exchange));
  }
}

// NCCL has no in-place exchange, so each piece leaves from a copy in scratch. The two ends of a
// pair hold the same number of bytes and so cut the same pieces.
void exchange_in_pieces(Schedule& schedule, const Call& call, const DeviceExchange& whole) {
  const std::int64_t piece = call.scratch_bytes / call.ranks / 256 * 256;
  for (std::int64_t done = 0; done < whole.largest; done += piece) {
    DeviceExchange part = whole;
    for (int peer = 0; peer < call.ranks; ++peer) {
      Region& own = part.receives[peer];
      own = {own.place + done, std::clamp<std::int64_t>(own.bytes - done, 0, piece)};
      const Region copy = part.sends[peer] = {{Role::scratch, peer * piece}, own.bytes};
      if (own.bytes == 0) continue;
      schedule.steps.emplace_back(Copy{Queue::device, copy.place, own.place, own.bytes});
    }
    add_unless_empty(schedule, std::move(part));
  }
}

}  // namespace

Schedule device_allreduce(Route route, const Call& call) {
  const Place to{Role::recv, 0};
  Place from{send_role(call), 0};
  Schedule schedule;
  schedule.steps.reserve(2);
  if (call.two_gpus) {
    copy(schedule, Queue::device, {*call.send.layout, call.send.blocks[0].count, from, to, false});
    from = to;
  }
  schedule.steps.emplace_back(DeviceAllreduce{route, to, from, call.recv.reach()});
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

// Every rank takes the step, even without bytes: it may have to help divide the scratch.
Schedule direct_alltoallv(const Call& call, const Tally& tally) {
  Schedule schedule;
  schedule.steps.reserve(2);
  schedule.steps.emplace_back(exchange_of(Route::direct, call, tally));
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule nccl_alltoallv(const Call& call, const Tally& tally) {
  Schedule schedule;
  DeviceExchange exchange = exchange_of(Route::nccl, call, tally);
  Region& own_from = exchange.sends[call.rank];
  Region& own_to = exchange.receives[call.rank];
  if (!call.in_place && own_to.bytes > 0) {
    schedule.steps.emplace_back(Copy{Queue::device, own_to.place, own_from.place, own_to.bytes});
  }
  own_from.bytes = own_to.bytes = 0;
  if (call.in_place) {
    exchange_in_pieces(schedule, call, exchange);
  } else {
    add_unless_empty(schedule, std::move(exchange));
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule on_shared_buffers(const Call& call, const Tally& tally) {
  Schedule schedule;
  schedule.steps.reserve(3);
  // The others get here only when their buffers are back.
  if (call.rank == tally.leader) {
    if (call.collective == Collective::allreduce) {
      schedule.steps.emplace_back(SharedReduce{{{Role::send, 0}, call.recv.reach()}});
    } else {
      schedule.steps.emplace_back(SharedExchange{});
    }
    schedule.steps.emplace_back(ReturnBuffers{});
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

}  // namespace pmpiaccel::plan
