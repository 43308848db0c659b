#include "runtime/repeats.h"

#include <algorithm>

#include "runtime/routed_operation.h"

namespace pmpiaccel::runtime {
namespace {

constexpr std::size_t kMostKept = 16;

bool has_lasting_type(const Examined& side) {
  return !side.used() || side.shape().predefined != nullptr;
}

}  // namespace

Signature::Signature(const Description& call, const Buffers& buffers, const Team& team,
                     const Admission& admission) {
  // Across nodes, planning is a small part of a call, and a plan can be large.
  if (!admission.track || !team.board || team.peers > plan::kMaxSharedRanks ||
      call.invocation.mode == Mode::persistent || !has_lasting_type(buffers.send) ||
      !has_lasting_type(buffers.recv)) {
    return;
  }
  // What differs most often comes first.
  const auto add = [this](auto... values) { (words_.push_back(std::uint64_t(values)), ...); };
  add(buffers.send.bytes(), call.invocation.name, call.op.value_or(MPI_OP_NULL), call.root,
      buffers.in_place);
  for (const Examined* half : {&buffers.send, &buffers.recv}) {
    const Side& side = half->side();
    add(side.form, side.count, half->shape().predefined, half->on_device());
    for (const Numbers numbers : {side.counts, side.displacements}) {
      for (int peer = 0; numbers && peer < team.peers; ++peer) add(numbers[peer]);
    }
  }
}

std::shared_ptr<RoutedOperation> Repeats::find(const Signature& signature) const {
  const std::span<const std::uint64_t> wanted = signature.words();
  if (wanted.empty()) return nullptr;
  for (const auto& [first_word, words, operation] : kept_) {
    if (first_word == wanted[0] && std::ranges::equal(words, wanted) &&
        operation.use_count() == 1 && operation->check() && !operation->failed()) {
      return operation;
    }
  }
  return nullptr;
}

void Repeats::keep(const Signature& signature, std::shared_ptr<RoutedOperation> operation) {
  const std::span<const std::uint64_t> words = signature.words();
  if (words.empty()) return;
  Kept& place = kept_.size() < kMostKept ? kept_.emplace_back() : kept_[next_to_go_++ % kMostKept];
  place.first_word = words[0];
  place.signature.assign(words.begin(), words.end());
  place.operation = std::move(operation);
}

}  // namespace pmpiaccel::runtime
