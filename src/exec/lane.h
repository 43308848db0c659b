// Lets the ranks of a communicator on one node exchange small messages without MPI. One call at a
// time uses a lane, and all ranks make the same exchanges in it.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "exec/node.h"
#include "exec/task.h"
#include "plan/ballot.h"

namespace pmpiaccel::exec {

struct Link;

class Lane {
 public:
  struct alignas(Carver::kLine) Note {
    std::atomic<std::uint64_t> round;
    std::byte text[120];
  };
  // Rounds use the two notes by turns. A rank posts only once all have posted in the round before,
  // and so have read the one before that.
  struct Seat {
    Note notes[2];
  };

  // `members` holds the node rank of each rank of the communicator.
  Lane(Node& node, std::span<const int> members, int rank, std::span<Seat> seats)
      : node_(node), members_(members), rank_(rank), seats_(seats) {}

  Node& node() const { return node_; }
  std::span<const int> members() const { return members_; }
  int rank() const { return rank_; }

  Task barrier() { return exchange({}, {}); }

  // Every rank gives the same number of values, and gets everyone's in rank order.
  template <class T>
  Task all_gather(std::span<const T> own, std::vector<T>& all) {
    static_assert(std::is_trivially_copyable_v<T>);
    all.resize(own.size() * members_.size());
    return exchange(std::as_bytes(own), std::as_writable_bytes(std::span(all)));
  }
  template <class T>
  Task all_gather(const T& own, std::vector<T>& all) {
    return all_gather(std::span(&own, 1), all);
  }

  // Leaves `ok` true only if it was on every rank.
  Task agree(bool& ok);
  // Gives every rank the value that `root` has in `ok`. The root goes on without waiting.
  Task announce(int root, bool& ok);
  // Whether a peer has already said no in the `agree` that comes next.
  bool peer_has_declined() const;

  // The links that this lane used last.
  std::array<std::shared_ptr<Link>, plan::kLinkKinds> links;
  // How many calls have ended their turn.
  std::uint64_t calls_ended = 0;

 private:
  Task exchange(std::span<const std::byte> own, std::span<std::byte> all);

  bool all_have_posted();
  void post(std::span<const std::byte> text);
  bool has_posted(std::size_t rank) const;
  const Note& note_of(std::size_t rank) const { return seats_[rank].notes[round_ % 2]; }

  Node& node_;
  std::span<const int> members_;
  int rank_;
  std::span<Seat> seats_;
  std::uint64_t round_ = 0;
  // How many ranks, from the first, are known to have posted in the present round.
  std::size_t heard_ = seats_.size();
};

// A call's sole use of its lane and of this process's window, scratch and device queues. It
// lives until the call has finished, which may be long after its turn has ended.
class Turn {
 public:
  Turn(Lane& lane, kernels::Stamp epoch, bool all_idle)
      : lane_(lane), epoch_(epoch), all_idle_(all_idle) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (held_) lane_.node().set_broken();  // peers count on the rest of this call
    end();
    lane_.node().finish_call();
  }

  Lane& lane() const { return lane_; }
  kernels::Stamp epoch() const { return epoch_; }
  // Whether every rank had finished all its earlier calls when it voted.
  bool all_idle() const { return all_idle_; }
  bool held() const { return held_; }

  void end() {
    if (!std::exchange(held_, false)) return;
    ++lane_.calls_ended;
    lane_.node().end_turn();
  }

 private:
  Lane& lane_;
  kernels::Stamp epoch_;
  bool all_idle_;
  bool held_ = true;
};

}  // namespace pmpiaccel::exec
