#include "exec/node_lane.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

namespace pmpiaccel::exec {

namespace {

std::string listed(const std::vector<int>& ranks) {
  constexpr std::size_t kMostNamed = 16;
  const std::size_t named = std::min(ranks.size(), kMostNamed);
  return fmt::format("rank{} {}{}", ranks.size() > 1 ? "s" : "",
                     fmt::join(std::span(ranks).first(named), ", "),
                     named < ranks.size() ? fmt::format(" and {} more", ranks.size() - named) : "");
}

}  // namespace

NodeLane::Shared::Shared(Carver& carver, int ranks)
    : seats(carver.take<Seat>(ranks)),
      blocks(carver.take<Claim::Blocks>(
          seats.size() <= kernels::kMaxSharedRanks ? seats.size() * seats.size() : 0)) {}

std::string NodeLane::who_is_late(std::uint64_t call) const {
  std::vector<int> absent;
  std::vector<int> busy;
  for (std::size_t peer = 0; peer < seats_.size(); ++peer) {
    if (seats_[peer].voted >= call) continue;
    (seats_[peer].called < call ? absent : busy).push_back(node().desk(members()[peer]).world_rank);
  }
  if (!absent.empty()) return listed(absent) + " had not made the call";
  return busy.empty() ? "" : listed(busy) + " had made the call, but had earlier GPU work left";
}

bool NodeLane::has_posted(std::size_t rank) const {
  if (note_of(rank).round.load(std::memory_order_acquire) == round_) return true;
  node().throw_if_broken();
  return false;
}

bool NodeLane::all_have_posted() {
  while (heard_ < seats_.size() && has_posted(heard_)) ++heard_;
  return heard_ == seats_.size();
}

void NodeLane::post(std::span<const std::byte> text) {
  node().throw_if_broken();
  Note& note = seats_[rank()].notes[++round_ % 2];
  std::ranges::copy(text, note.text);
  note.round.store(round_, std::memory_order_release);
  heard_ = 0;
}

// `read` gets a rank, an offset in its bytes, and those that are there.
template <class Read>
Task NodeLane::in_rounds(std::span<const std::byte> own, Read read) {
  const auto round_is_over = [this] { return all_have_posted(); };
  co_await until(round_is_over);
  std::size_t done = 0;
  do {
    const auto part = own.subspan(done, std::min(own.size() - done, sizeof Note::text));
    post(part);
    co_await until(round_is_over);
    for (std::size_t peer = 0; peer < seats_.size(); ++peer) {
      read(peer, done, std::span(note_of(peer).text, part.size()));
    }
    done += part.size();
  } while (done < own.size());
}

Task NodeLane::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  return in_rounds(own, [=](std::size_t peer, std::size_t offset, auto part) {
    std::ranges::copy(part, all.subspan(peer * own.size() + offset).begin());
  });
}

Task NodeLane::unite_bytes(std::span<std::byte> bytes) {
  return in_rounds(bytes, [=](std::size_t /*peer*/, std::size_t offset, auto part) {
    const auto own = bytes.subspan(offset);
    std::ranges::transform(part, own, own.begin(), std::bit_or());
  });
}

Task NodeLane::announce(int root, bool& ok) {
  co_await until([this] { return all_have_posted(); });
  const std::byte own{ok};
  post({&own, 1});
  co_await until([&] { return has_posted(root); });
  ok = note_of(root).text[0] != std::byte{0};
}

}  // namespace pmpiaccel::exec
