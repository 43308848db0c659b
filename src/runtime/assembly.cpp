#include "runtime/assembly.h"

#include <cstring>

#include "base/hash.h"

namespace pmpiaccel::runtime {
namespace {

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

template <class T, void (*Merge)(T&, const T&)>
void merge_as(std::span<std::byte> total, std::span<const std::byte> other) {
  T values[2];
  std::memcpy(&values[0], total.data(), sizeof(T));
  std::memcpy(&values[1], other.data(), sizeof(T));
  Merge(values[0], values[1]);
  std::memcpy(total.data(), &values[0], sizeof(T));
}

void add(plan::Tally& total, const plan::Tally& other) { total.add(other); }
void keep_higher(std::uint64_t& own, const std::uint64_t& other) { own = std::max(own, other); }

Board::Members neighbours_in(const exec::Roster& roster, int rank) {
  auto node_ranks = std::make_shared<std::vector<int>>();
  for (const int neighbour : roster.spread.ranks_on(roster.spread.node_of(rank))) {
    node_ranks->push_back(roster.node_ranks[neighbour]);
  }
  return node_ranks;
}

// Lets another thread run a task.
class Errand final : public exec::Work {
 public:
  explicit Errand(exec::Task task) : task_(std::move(task)) {}

  bool poll() noexcept override {
    try {
      if (!task_.poll()) return false;
    } catch (...) {
      error_ = std::current_exception();
    }
    task_ = {};
    ended_.store(true, std::memory_order_release);
    return true;
  }

  // Throws what the task threw.
  bool ended() const {
    if (!ended_.load(std::memory_order_acquire)) return false;
    if (error_) std::rethrow_exception(error_);
    return true;
  }

 private:
  exec::Task task_;
  std::exception_ptr error_;
  std::atomic<bool> ended_ = false;
};

}  // namespace

Assembly::Assembly(exec::Resources& resources, exec::Progress& progress,
                   std::shared_ptr<const exec::Roster> roster, int rank, std::uint64_t id)
    : resources_(resources),
      progress_(progress),
      roster_(std::move(roster)),
      neighbours_(neighbours_in(*roster_, rank)),
      board_(Board::open(resources, id, neighbours_, roster_->spread.place_on_node(rank))),
      blocking_(*this, true, rank, hash_of(id, 0)),
      nonblocking_(*this, false, rank, hash_of(id, 1)) {}

Assembly::NetworkTrack::NetworkTrack(Assembly& assembly, bool blocking, int rank, std::uint64_t id)
    : assembly_(assembly),
      blocking_(blocking),
      lane_(*assembly.resources_.node, *assembly.resources_.network, *assembly.roster_, rank, id) {
  lanes = {assembly.board_ ? assembly.board_->track(blocking).lanes.node : nullptr, &lane_};
}

Assembly::NetworkTrack::~NetworkTrack() { assembly_.resources_.release_links(lane_); }

exec::Task Assembly::NetworkTrack::vote(std::uint64_t call, plan::Ballot ballot, const Voter& voter,
                                        std::optional<Verdict>& verdict) {
  ballot.cut_off = lanes.node == nullptr || lane_.node().broken();
  lane_.begin_call(call);
  Outcome outcome{};
  if (blocking_) {
    co_await hold_vote(ballot, voter, outcome);
  } else {
    const auto errand = std::make_shared<Errand>(hold_vote(ballot, voter, outcome));
    assembly_.progress_.votes.submit(this, errand, true);
    co_await exec::until([&] { return errand->ended(); });
  }
  lane_.set_serial(outcome.serial);
  verdict = outcome.verdict;
}

exec::Task Assembly::NetworkTrack::hold_vote(plan::Ballot ballot, const Voter& voter,
                                             Outcome& outcome) {
  const std::size_t counted = lane_.is_head() ? lane_.neighbours().size() : 0;
  std::vector<plan::Ballot> ballots(counted);
  std::vector<Outcome> outcomes(counted);
  co_await lane_.gather_at_head(bytes_of(ballot), std::as_writable_bytes(std::span(ballots)));
  if (lane_.is_head()) co_await chair(ballots, voter, outcomes);
  co_await lane_.hand_out(std::as_bytes(std::span(outcomes)), sizeof outcome, bytes_of(outcome));
}

exec::Task Assembly::NetworkTrack::chair(std::span<const plan::Ballot> ballots, const Voter& voter,
                                         std::span<Outcome> outcomes) {
  plan::Tally tally = add_up(ballots);
  co_await lane_.merge_among_heads(bytes_of(tally), merge_as<plan::Tally, add>);
  if (!voter.needs_turn(tally)) {
    std::ranges::fill(outcomes, Outcome{{.tally = tally}});
    co_return;
  }
  exec::Reservation reservation(lane_.node(), assembly_.resources_.open_stamps,
                                lane_.node_number());
  std::uint64_t serial = reservation.stamp();
  co_await lane_.merge_among_heads(bytes_of(serial), merge_as<std::uint64_t, keep_higher>);
  reservation.settle(serial);
  co_await lane_.node().unless_halted([&] { return reservation.is_next(); });
  std::vector<exec::Ticket> tickets(ballots.size());
  const Verdict verdict = draw_turn(lane_.node(), tally, *assembly_.neighbours_, ballots, tickets);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    outcomes[i] = {verdict, serial};
    outcomes[i].verdict.ticket = tickets[i];
  }
}

}  // namespace pmpiaccel::runtime
