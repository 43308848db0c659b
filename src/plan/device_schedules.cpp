// Schedules whose data stay in device memory.
#include <algorithm>

#include "plan/algorithms.h"
#include "plan/copies.h"

namespace pmpiaccel::plan {

DeviceExchange exchange_of(Route route, const Call& call, const Tally& tally) {
  const bool local = route == Route::direct;
  const int peers = local ? call.local_ranks() : call.ranks;
  DeviceExchange exchange{route, std::vector<Send>(peers), std::vector<Receive>(peers),
                          tally.largest};
  for (int i = 0; i < peers; ++i) {
    const int peer = local ? call.rank_of_local(i) : i;
    exchange.sends[i] = {peer, {{send_role(call), call.send.start(peer)}, call.send.bytes(peer)}};
    exchange.receives[i] = {peer, {{Role::recv, call.recv.start(peer)}, call.recv.bytes(peer)}};
  }
  return exchange;
}

Schedule device_reduction(Route route, const Call& call) {
  const Layout& layout = *call.send.layout;
  const std::int64_t total = call.send.blocks[0].count;
  const Block kept = call.kept();
  // The kernels give every rank the whole result. What it doesn't keep goes to the spare memory.
  const std::int64_t piece = call.parts.empty() ? total : kSpareBytes / layout.extent();
  Schedule schedule;
  schedule.steps.reserve(2);
  for (std::int64_t done = 0; done < total; done += piece) {
    const std::int64_t count = std::min(piece, total - done);
    const bool keeps_all = kept.displacement == 0 && done + count <= kept.count;
    const Place to = keeps_all ? Place{Role::recv, done * layout.extent()} : Place{Role::spare, 0};
    Place from{send_role(call), done * layout.extent()};
    if (call.two_gpus) {
      copy(schedule, Queue::device, {layout, count, from, to, false});
      from = to;
    }
    schedule.steps.emplace_back(DeviceAllreduce{route, to, from, layout.reach(count)});
    if (!keeps_all) copy_kept(schedule, Queue::device, call, {done, count}, to);
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

// Every rank takes the step, even without bytes: it may have to help divide the scratch.
Schedule direct_exchange(const Call& call, const Tally& tally) {
  Schedule schedule;
  schedule.steps.reserve(2);
  schedule.steps.emplace_back(exchange_of(Route::direct, call, tally));
  if (call.spread != nullptr) add_pairwise_exchange(schedule, call, false);
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

Schedule on_shared_buffers(const Call& call, const Tally& tally) {
  Schedule schedule;
  schedule.steps.reserve(3);
  // The others get here only when their buffers are back.
  if (call.rank == tally.leader) {
    const RankSet all = first_ranks(call.ranks);
    const auto reduce = [&](Block part, RankSet targets) {
      const Layout& layout = *call.send.layout;
      // In place, a longer piece would overwrite its own input.
      const std::int64_t piece = part.displacement > 0 ? part.displacement : part.count;
      for (std::int64_t done = 0; done < part.count; done += piece) {
        schedule.steps.emplace_back(
            SharedReduce{all,
                         {Role::send, (part.displacement + done) * layout.extent()},
                         targets,
                         {Role::recv, done * layout.extent()},
                         layout.reach(std::min(piece, part.count - done))});
      }
    };
    if (!reduces(call.collective)) {
      schedule.steps.emplace_back(SharedExchange{all});
    } else if (call.parts.empty()) {
      reduce(call.kept(), all);
    } else if (!tally.any_in_place) {
      schedule.steps.emplace_back(SharedScatter{});
    } else {
      for (int rank = 0; rank < call.ranks; ++rank) reduce(call.parts[rank], only(rank));
    }
    schedule.steps.emplace_back(ReturnBuffers{});
  }
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

}  // namespace pmpiaccel::plan
