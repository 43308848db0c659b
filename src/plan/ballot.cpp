#include "plan/ballot.h"

#include <algorithm>

#include "base/hash.h"

namespace pmpiaccel::plan {
namespace {

std::uint64_t balance_of(const Call& call) {
  if (reduces(call.collective)) {
    const std::uint64_t signature = hash_of(call.send.bytes(0), call.reduction_id, call.root);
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

// A rank without bytes counts too, so that the leader, and with it the mappings, stay the same.
int leader_of(std::span<const Ballot> ballots) {
  const auto first = std::ranges::find_if(ballots, &Ballot::gpu);
  const auto elsewhere = [&](const Ballot& ballot) {
    return ballot.gpu != 0 && (ballot.gpu != first->gpu || ballot.two_gpus);
  };
  const bool one_gpu = first != ballots.end() && std::ranges::none_of(ballots, elsewhere);
  return one_gpu ? static_cast<int>(first - ballots.begin()) : -1;
}

}  // namespace

Ballot ballot_for(const Call& call) {
  const std::int64_t longest = std::ranges::max(call.send.blocks, {}, &Block::count).count;
  return {.balance = balance_of(call),
          .largest = call.kernels_reduce ? call.send.reach() : longest * call.send.layout->size(),
          .memory = call.memory(),
          // The kernels know the padding of the types that they reduce.
          .dense = call.kernels_reduce || (dense(call.send) && dense(call.recv)),
          .two_gpus = call.two_gpus,
          .in_place = call.in_place};
}

void Tally::add(const Tally& other) {
  balance += other.balance;
  largest = std::max(largest, other.largest);
  leader = -1;
  tried &= other.tried;
  unusable |= other.unusable;
  any_host |= other.any_host;
  any_device |= other.any_device;
  any_in_place |= other.any_in_place;
  dense &= other.dense;
  two_gpus |= other.two_gpus;
  misaligned |= other.misaligned;
  gpu_shared |= other.gpu_shared;
  failed |= other.failed;
  cut_off |= other.cut_off;
  used_device |= other.used_device;
}

[[gnu::flatten]] Tally add_up(std::span<const Ballot> ballots) {
  Tally tally{.tried = ballots[0].tried};
  for (auto ballot = ballots.begin(); ballot != ballots.end(); ++ballot) {
    tally.add({.balance = ballot->balance,
               .largest = ballot->largest,
               .tried = ballot->tried,
               .unusable = ballot->unusable,
               .any_host = ballot->memory == Memory::host,
               .any_device = ballot->memory == Memory::device,
               .any_in_place = ballot->in_place,
               .dense = ballot->dense,
               .two_gpus = ballot->two_gpus,
               .misaligned = ballot->misaligned,
               .failed = ballot->failed,
               .cut_off = ballot->cut_off,
               .used_device = ballot->used_device});
    // Stops at the first repeat, so it is bounded by the node's GPUs and not by its ranks.
    if (!tally.gpu_shared && ballot->gpu != 0) {
      tally.gpu_shared =
          std::ranges::find(ballots.begin(), ballot, ballot->gpu, &Ballot::gpu) != ballot;
    }
  }
  tally.leader = static_cast<std::int16_t>(leader_of(ballots));
  return tally;
}

}  // namespace pmpiaccel::plan
