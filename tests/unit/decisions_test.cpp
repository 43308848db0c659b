#include "runtime/decisions.h"

#include <random>
#include <thread>

#include "property.h"

namespace pmpiaccel::runtime {
namespace {

class Ranks {
 public:
  explicit Ranks(int count) : answers(count) {
    Carver carver(memory_);
    const Decisions::Shared shared(carver, count);
    for (int rank = 0; rank < count; ++rank) logs_.emplace_back(shared, rank);
  }

  bool call(int rank, bool wanted) {
    // The last rank has no shortcut.
    const bool passes =
        !wanted && rank + 1 < std::ssize(logs_) && logs_[rank].next_stays_the_mpis();
    answers[rank].push_back(!passes && logs_[rank].next_is_ours(wanted, mutex_));
    return answers[rank].back();
  }

  std::vector<std::vector<bool>> answers;

 private:
  alignas(Carver::kLine) std::byte memory_[4096]{};
  std::vector<Decisions> logs_;
  std::mutex mutex_;
};

}  // namespace

Test(decisions, all_ranks_agree_however_far_apart_they_run) {
  check_property([] {
    constexpr std::size_t kCalls = 600;
    const int count = between(1, 5);
    const int longest_burst = between(1, 400);
    std::mt19937 random(between(0, 1 << 30));
    Ranks ranks(count);
    std::size_t decided = 0;
    while (
        std::ranges::any_of(ranks.answers, [](const auto& made) { return made.size() < kCalls; })) {
      const int rank = static_cast<int>(random() % count);
      for (auto burst = random() % longest_burst + 1; burst > 0; --burst) {
        if (ranks.answers[rank].size() == kCalls) break;
        const bool first = ranks.answers[rank].size() == decided;
        const std::size_t slowest =
            std::ranges::min(ranks.answers, {}, &std::vector<bool>::size).size();
        const bool wanted = random() % 2 == 0;
        const bool ours = ranks.call(rank, wanted);
        if (!first) continue;
        if (wanted || decided - slowest < Decisions::kSwitchesKept - 2) RC_ASSERT(ours == wanted);
        ++decided;
      }
    }
    for (const auto& answers : ranks.answers) RC_ASSERT(answers == ranks.answers[0]);
  });
}

Test(decisions, ranks_that_race_agree) {
  constexpr int kRanks = 3;
  Ranks ranks(kRanks);
  std::vector<std::jthread> threads;
  threads.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    threads.emplace_back([&ranks, rank] {
      std::minstd_rand random(rank + 1);
      for (int call = 0; call < 300000; ++call) {
        ranks.call(rank, random() % 2 == 0);
        if (call % 16 == 0) std::this_thread::yield();
      }
    });
  }
  threads.clear();
  cr_assert(ranks.answers[1] == ranks.answers[0] && ranks.answers[2] == ranks.answers[0]);
  cr_assert(std::ranges::count(ranks.answers[0], false) > 0);
}

}  // namespace pmpiaccel::runtime
