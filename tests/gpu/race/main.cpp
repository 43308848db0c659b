// Runs the collectives' kernels back to back, in a shuffled order and in changing groups, with
// nothing but their own flags between the ranks.
#include <cstdio>
#include <random>

#include "race/calls.h"

// ThreadSanitizer calls this. A race then ends the run at once, with status 66.
extern "C" const char* __tsan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "halt_on_error=1";
}

namespace race {
namespace {

void add_allreduces(std::vector<Call>& calls, Kernel kernel, bool in_place) {
  for (const Element element : {Element::u8, Element::u32, Element::i16_i32, Element::f64_i32}) {
    for (const std::size_t bytes : {3, 1001, 20'011}) {
      calls.push_back({.kernel = kernel, .bytes = bytes, .element = element, .in_place = in_place});
    }
  }
}

void add_exchanges(std::vector<Call>& calls, Kernel kernel, bool in_place) {
  for (const Pattern pattern : {Pattern::even, Pattern::skewed, Pattern::sparse}) {
    for (const std::size_t bytes : {5, 500, 2500, 18'003}) {
      calls.push_back({.kernel = kernel, .bytes = bytes, .pattern = pattern, .in_place = in_place});
    }
  }
}

std::vector<Call> script() {
  using enum Kernel;
  std::vector<Call> calls;
  for (const bool in_place : {false, true}) {
    for (const Kernel kernel : {ring, twoshot, oneshot, shared_reduce}) {
      add_allreduces(calls, kernel, in_place);
    }
    for (const Kernel kernel : {direct, shared_move}) add_exchanges(calls, kernel, in_place);
  }
  add_allreduces(calls, shared_scatter, false);
  std::minstd_rand random(1);
  for (Call& call : calls) {
    call.group = random() % kGroups.size();
    call.misalignment = std::array{0, 0, 4, 3}[random() % 4];
  }
  // Several rounds of a mailbox, and chunks of two slices.
  calls.push_back({.kernel = oneshot, .bytes = 90'000, .element = Element::u32, .group = 1});
  calls.push_back({.kernel = oneshot, .bytes = 70'000, .element = Element::u32, .in_place = true});
  calls.push_back({.kernel = ring, .bytes = 140'000, .element = Element::u32, .group = 2});
  // Blocks of several warps, which don't divide evenly among two lanes.
  for (const Kernel kernel : {twoshot, direct, shared_scatter, shared_move}) {
    calls.push_back({.kernel = kernel, .bytes = 2000, .group = 4, .threads = 96});
  }

  std::ranges::shuffle(calls, random);
  Stamp epoch = 1;
  for (Call& call : calls) {
    call.all_idle = random() % 3 == 0;
    call.epoch = epoch;
    epoch += stamps_needed(call.bytes + kPackBytes, kRanks);
  }
  return calls;
}

bool take_part(const Turn& turn, const Wait& wait) {
  switch (turn.call.kernel) {
    case Kernel::direct:
      return alltoallv(turn, wait);
    case Kernel::shared_reduce:
      return shared_allreduce(turn, wait);
    case Kernel::shared_scatter:
      return shared_reduce_scatter(turn, wait);
    case Kernel::shared_move:
      return shared_alltoallv(turn, wait);
    default:
      return allreduce(turn, wait);
  }
}

struct Outcome {
  std::atomic<unsigned> idle_members;
  std::atomic<bool> wrong;
};

void play(Node& node, unsigned rank, const Call& call, Outcome& outcome) {
  const Turn turn(node, call, rank);
  if (turn.group.rank == turn.group.ranks) return;  // not a member
  if (call.all_idle) {
    // Makes it true: each member has seen the finished flag of its last kernel.
    ++outcome.idle_members;
    sleep_until([&] { return outcome.idle_members == turn.group.ranks; });
  }
  if (!take_part(turn, [&] { turn.self.await_finished(); })) outcome.wrong = true;
}

class Tally {
 public:
  void expect(bool right, const char* what, const Call& call = {}) {
    ++(right ? passed_ : failed_);
    if (right) return;
    std::printf("FAILED: %s (kernel %d, %zu bytes, epoch %lu)\n", what,
                static_cast<int>(call.kernel), call.bytes, call.epoch);
  }
  int finish() const {
    std::printf("race-check: %u passed, %u failed\n", passed_, failed_);
    return failed_ == 0 ? 0 : 1;
  }

 private:
  unsigned passed_ = 0;
  unsigned failed_ = 0;
};

void run_script(Tally& tally) {
  const std::vector<Call> calls = script();
  std::vector<Outcome> outcomes(calls.size());
  Node node;
  {
    std::array<std::jthread, kRanks> hosts;
    for (unsigned rank = 0; rank < kRanks; ++rank) {
      hosts[rank] = std::jthread([&, rank] {
        for (std::size_t i = 0; i < calls.size(); ++i) play(node, rank, calls[i], outcomes[i]);
      });
    }
  }
  for (std::size_t i = 0; i < calls.size(); ++i) {
    tally.expect(!outcomes[i].wrong, "the result", calls[i]);
  }
  tally.expect(coverage.reused_slots > 0, "some launch reuses its slots");
  tally.expect(coverage.two_slices_per_chunk > 0, "some ring has two slices to a chunk");
  tally.expect(coverage.several_oneshot_rounds > 0, "some oneshot has several rounds");
  tally.expect(coverage.wrapped_flags > 0, "some oneshot's flag wraps");
  tally.expect(coverage.shares_by_bytes > 0, "some exchange divides its slots by bytes");
}

// The peers never come. With all_idle the kernel waits for their data, and without it for room.
void abort_waits(Tally& tally) {
  for (const bool all_idle : {false, true}) {
    Node node;
    // An abort lasts, so each kernel has a rank of its own. What the others left is stale to it.
    unsigned rank = 0;
    for (const Kernel kernel : {Kernel::ring, Kernel::twoshot, Kernel::oneshot, Kernel::direct}) {
      Call call{.kernel = kernel, .bytes = 20'000, .all_idle = all_idle};
      call.epoch = 1 + rank * stamps_needed(call.bytes, kRanks);
      take_part(Turn(node, call, rank), [&] { node[rank].abort_and_join(); });
      tally.expect(!node[rank++].finished(), "an aborted kernel doesn't say it finished", call);
    }
  }
}

}  // namespace
}  // namespace race

int main() {
  race::Tally tally;
  race::run_script(tally);
  race::abort_waits(tally);
  return tally.finish();
}
