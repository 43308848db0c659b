#include "exec/lane.h"

#include <algorithm>

namespace pmpiaccel::exec {

Task Lane::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  std::size_t done = 0;
  do {
    node_.throw_if_broken();
    const auto part = own.subspan(done, std::min(own.size() - done, sizeof Note::text));
    const std::uint64_t round = ++round_;
    Note& posted = seats_[rank_].notes[round % 2];
    std::ranges::copy(part, posted.text);
    posted.round.store(round, std::memory_order_release);

    for (std::size_t peer = 0; peer < seats_.size(); ++peer) {
      const Note& note = seats_[peer].notes[round % 2];
      co_await until([&] {
        if (note.round.load(std::memory_order_acquire) == round) return true;
        node_.throw_if_broken();
        return false;
      });
      std::copy_n(note.text, part.size(), all.subspan(peer * own.size() + done).begin());
    }
    done += part.size();
  } while (done < own.size());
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
