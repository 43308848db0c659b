#include "plan/ballot.h"

#include <algorithm>

#include "base/hash.h"

namespace pmpiaccel::plan {
namespace {

std::uint64_t balance_of(const Call& call) {
  if (call.collective == Collective::allreduce) {
    const std::uint64_t signature = hash_of(call.recv.bytes(0), call.reduction_id);
    return call.rank == 0 ? signature - signature * call.ranks : signature;
  }
  std::uint64_t balance = 0;
  for (int peer = 0; peer < call.ranks; ++peer) {
    balance += hash_of(call.rank, peer, call.send.bytes(peer));
    balance -= hash_of(peer, call.rank, call.recv.bytes(peer));
  }
  return balance;
}

bool dense(const Buffer& buffer) { return buffer.memory == Memory::none || buffer.layout->dense(); }

bool all_hold(std::span<const Ballot> ballots, std::uint64_t Ballot::* link) {
  return std::ranges::all_of(ballots, [&](const Ballot& ballot) {
    return ballot.*link != 0 && ballot.*link == ballots[0].*link;
  });
}

}  // namespace

Ballot ballot_for(const Call& call) {
  return {.balance = balance_of(call),
          .memory = call.memory(),
          .dense = dense(call.send) && dense(call.recv),
          .two_gpus = call.two_gpus};
}

Tally add_up(std::span<const Ballot> ballots) {
  Tally tally{.ring_ready = all_hold(ballots, &Ballot::ring_link),
              .nccl_ready = all_hold(ballots, &Ballot::nccl_link)};
  std::uint64_t balance = 0;
  for (auto ballot = ballots.begin(); ballot != ballots.end(); ++ballot) {
    balance += ballot->balance;
    tally.any_host |= ballot->memory == Memory::host;
    tally.any_device |= ballot->memory == Memory::device;
    tally.dense &= ballot->dense;
    tally.two_gpus |= ballot->two_gpus;
    tally.failed |= ballot->failed;
    // Stops at the first repeat, so it is bounded by the node's GPUs and not by its ranks.
    if (!tally.gpu_shared && ballot->gpu != 0) {
      tally.gpu_shared =
          std::ranges::find(ballots.begin(), ballot, ballot->gpu, &Ballot::gpu) != ballot;
    }
  }
  tally.matched = balance == 0;
  return tally;
}

}  // namespace pmpiaccel::plan
