#include "exec/lane.h"

#include <algorithm>

namespace pmpiaccel::exec {

bool Lane::has_posted(std::size_t rank) const {
  if (note_of(rank).round.load(std::memory_order_acquire) == round_) return true;
  node_.throw_if_broken();
  return false;
}

bool Lane::all_have_posted() {
  while (heard_ < seats_.size() && has_posted(heard_)) ++heard_;
  return heard_ == seats_.size();
}

void Lane::post(std::span<const std::byte> text) {
  node_.throw_if_broken();
  Note& note = seats_[rank_].notes[++round_ % 2];
  std::ranges::copy(text, note.text);
  note.round.store(round_, std::memory_order_release);
  heard_ = 0;
}

Task Lane::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  const auto round_is_over = [this] { return all_have_posted(); };
  co_await until(round_is_over);
  std::size_t done = 0;
  do {
    const auto part = own.subspan(done, std::min(own.size() - done, sizeof Note::text));
    post(part);
    co_await until(round_is_over);
    for (std::size_t peer = 0; peer < seats_.size(); ++peer) {
      std::copy_n(note_of(peer).text, part.size(), all.subspan(peer * own.size() + done).begin());
    }
    done += part.size();
  } while (done < own.size());
}

Task Lane::announce(int root, bool& ok) {
  co_await until([this] { return all_have_posted(); });
  const std::byte own{ok};
  post({&own, 1});
  co_await until([&] { return has_posted(root); });
  ok = note_of(root).text[0] != std::byte{0};
}

Task Lane::agree(bool& ok) {
  const std::byte own{ok};
  std::vector<std::byte> all;
  co_await all_gather(own, all);
  ok = std::ranges::count(all, std::byte{0}) == 0;
}

bool Lane::peer_has_declined() const {
  const std::uint64_t next = round_ + 1;
  return std::ranges::any_of(seats_, [&](const Seat& seat) {
    const Note& note = seat.notes[next % 2];
    return note.round.load(std::memory_order_acquire) == next && note.text[0] == std::byte{0};
  });
}

}  // namespace pmpiaccel::exec
