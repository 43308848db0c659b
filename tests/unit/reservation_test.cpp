// The heads of several nodes order their calls, in random interleavings.
#include "exec/reservation.h"

#include <criterion/criterion.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <random>

namespace pmpiaccel::exec {
namespace {

constexpr int kProcesses = 3;

// A node's processes, each with its own view of the memory that they share.
struct Host {
  Host() {
    const std::size_t bytes = Node::segment_bytes(kProcesses);
    const int file = memfd_create("node", 0);
    cr_assert(file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0);
    for (int rank = 0; rank < kProcesses; ++rank) {
      views.emplace_back(Mapping(file, bytes), rank, kProcesses, rank);
    }
    close(file);
  }

  std::deque<Node> views;
  std::array<OpenStamps, kProcesses> open;
  std::vector<int> released;  // calls, in order
};

// A call's head on one node.
struct Head {
  enum Stage { kVoted, kProposed, kSettled, kNext, kReleased };

  int call;
  int node;
  int process;
  Stage stage = kVoted;
  std::optional<Reservation> reservation;
};

class Job {
 public:
  explicit Job(unsigned seed) : random_(seed), hosts_(2 + seed % 3), highest_(2 + seed % 11) {
    for (int call = 0; call < std::ssize(highest_); ++call) {
      for (int node = 0; node < std::ssize(hosts_); ++node) {
        if (random_() % 4 != 0) heads_.emplace_back(call, node, random_() % kProcesses);
      }
    }
    // Earlier calls have left the clocks apart.
    for (Host& host : hosts_) host.views[0].job_clock() = random_() % 4;
  }

  void run() {
    std::vector<Head*> order;
    order.reserve(heads_.size());
    for (Head& head : heads_) order.push_back(&head);
    do {
      if (random_() % 2 == 0) std::ranges::shuffle(order, random_);
    } while (std::ranges::any_of(order, [this](Head* head) { return advance(*head); }));
  }

  // One order for the whole job: that of the stamps, no two of which are the same.
  void check() const {
    for (const Head& head : heads_) cr_assert_eq(head.stage, Head::kReleased);
    for (const Host& host : hosts_) {
      cr_assert(std::ranges::adjacent_find(host.released, [this](int first, int second) {
                  return highest_[first] >= highest_[second];
                }) == host.released.end());
      cr_assert(std::ranges::all_of(host.open, &OpenStamps::empty));
    }
  }

 private:
  bool advance(Head& head) {
    Host& host = hosts_[head.node];
    const auto is_late = [&](const Head& other) {
      return other.call == head.call && other.stage == Head::kVoted;
    };
    switch (head.stage) {
      case Head::kVoted:
        head.reservation.emplace(host.views[head.process], host.open[head.process], head.node);
        highest_[head.call] = std::max(highest_[head.call], head.reservation->stamp());
        break;
      case Head::kProposed:
        if (std::ranges::any_of(heads_, is_late)) return false;
        head.reservation->settle(highest_[head.call]);
        break;
      case Head::kSettled:
        if (!head.reservation->is_next()) return false;
        break;
      case Head::kNext:
        host.released.push_back(head.call);
        head.reservation.reset();
        break;
      case Head::kReleased:
        return false;
    }
    head.stage = static_cast<Head::Stage>(head.stage + 1);
    return true;
  }

  std::mt19937 random_;
  std::deque<Host> hosts_;
  std::vector<std::uint64_t> highest_;  // by call
  std::deque<Head> heads_;
};

}  // namespace

Test(reservations, all_nodes_release_all_calls_in_one_order) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Job job(seed);
    job.run();
    job.check();
  }
}

Test(announcements, name_only_the_vote_whose_turn_it_is) {
  Host host;
  Node& listener = host.views[1];
  for (Ticket ticket = 0; ticket < 5000; ticket += 2) {
    cr_assert(!listener.announced());
    host.views[0].announce(1, ticket + 1, ticket % 7);
    cr_assert(!listener.announced());
    listener.end_turn();
    cr_assert(listener.announced() == ticket % 7);
    listener.end_turn();
  }
  cr_assert(!host.views[2].announced());
}

Test(reservations, one_that_is_given_up_holds_up_nothing) {
  Host host;
  std::optional<Reservation> first(std::in_place, host.views[0], host.open[0], 7);
  Reservation second(host.views[1], host.open[1], 7);
  second.settle(second.stamp());
  cr_assert(!second.is_next());
  first.reset();
  cr_assert(second.is_next());
}

}  // namespace pmpiaccel::exec
