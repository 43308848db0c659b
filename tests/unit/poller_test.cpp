// Calls that wait for their turns, whose order the poller doesn't know beforehand.
#include "exec/poller.h"

#include <criterion/criterion.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace pmpiaccel::exec {
namespace {

constexpr std::size_t kCalls = 1000;

struct Line {
  explicit Line(bool calls_vote = false) : votes(calls_vote) {
    poller.listen_to([this] { return announced; });
    poller.stop_thread();
    std::vector<std::uint64_t> tickets(kCalls);
    std::iota(tickets.begin(), tickets.end(), 1);
    std::ranges::shuffle(tickets, std::mt19937(kCalls));
    for (const std::uint64_t ticket : tickets) {
      const auto call = std::make_shared<Call>(*this, ticket);
      poller.submit(call.get(), call, false);
    }
  }

  struct Call final : Work {
    Call(Line& its_line, std::uint64_t its_ticket) : line(its_line), ticket(its_ticket) {}

    bool poll() noexcept override {
      ++line.polls[ticket - 1];
      if (line.serving != ticket) return false;
      line.serving = line.votes ? 0 : ticket + 1;
      return true;
    }
    std::optional<std::uint64_t> awaited_turn() const override {
      return line.votes ? std::nullopt : std::optional(ticket);
    }
    std::optional<std::uint32_t> awaited_vote() const override { return ticket; }

    Line& line;
    std::uint64_t ticket;
  };

  bool votes;
  std::optional<std::uint32_t> announced;
  std::uint64_t serving = 0;  // some other call has the turn
  std::vector<std::size_t> polls = std::vector<std::size_t>(kCalls);
  Poller poller{"unused"};
};

}  // namespace

Test(poller, takes_a_few_polls_for_each_call_in_line) {
  Line line;
  line.serving = 1;
  for (std::size_t pass = 0; pass < kCalls; ++pass) line.poller.advance();
  cr_expect_eq(line.serving, kCalls + 1);
  cr_expect_leq(std::reduce(line.polls.begin(), line.polls.end()), 3 * kCalls);
}

// Peers complete the votes one at a time. Looking at all in each pass would take half a million
// polls.
Test(poller, goes_straight_to_the_vote_that_is_announced) {
  Line line(true);
  for (std::uint32_t ticket = 1; ticket <= kCalls; ++ticket) {
    line.serving = *(line.announced = ticket);
    line.poller.advance();
    cr_assert_eq(line.serving, 0, "call %u has not had its turn", ticket);
  }
  cr_expect_leq(std::reduce(line.polls.begin(), line.polls.end()), 100 * kCalls);
}

Test(poller, finds_a_vote_whose_announcement_was_lost, .timeout = 60) {
  Line line(true);
  line.poller.advance();
  for (line.serving = 1; line.serving != 0;) line.poller.advance();
  cr_expect_geq(line.polls[0], 2);
}

// Or else a call would not notice that its time is up.
Test(poller, comes_back_to_each_call_while_the_line_stands) {
  Line line;
  line.poller.advance();
  std::ranges::fill(line.polls, 0);
  for (std::size_t pass = 0; pass <= kCalls; ++pass) line.poller.advance();
  cr_expect_eq(std::ranges::count(line.polls, 0), 0);
  cr_expect_leq(std::reduce(line.polls.begin(), line.polls.end()), 3 * kCalls);
}

}  // namespace pmpiaccel::exec
