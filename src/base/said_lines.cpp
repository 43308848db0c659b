#include "base/said_lines.h"

#include <chrono>
#include <thread>

namespace pmpiaccel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// After this, the same text is news again.
constexpr std::int64_t kEchoSeconds = 10;
constexpr auto kMostWait = 1s;

std::int64_t seconds_now() { return Clock::now().time_since_epoch() / 1s; }

}  // namespace

SaidLines::Line* SaidLines::find(std::string_view text) {
  constexpr std::size_t kMostProbes = 16;
  const std::uint64_t hash = std::hash<std::string_view>{}(text) | 1ULL << 63;
  for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
    Line& line = lines_[(hash + probe) % kCapacity];
    std::uint64_t seen = 0;
    if (line.hash.compare_exchange_strong(seen, hash) || seen == hash) return &line;
  }
  return nullptr;
}

void SaidLines::say_once(std::string_view text, Counts& own, FunctionRef<void()> say) {
  Line* line = find(text);
  if (line == nullptr) return say();
  const std::uint32_t count = ++own[line - lines_.data()];
  std::uint32_t claimed = line->claimed;
  while (claimed < count && !line->claimed.compare_exchange_weak(claimed, count)) {
  }
  if (claimed >= count) {
    const auto deadline = Clock::now() + kMostWait;
    while (line->said < count && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
    std::int64_t last = line->last_said;
    const bool is_stale = seconds_now() - last > kEchoSeconds;
    if (!is_stale || !line->last_said.compare_exchange_strong(last, seconds_now())) return;
  }
  say();
  line->last_said = seconds_now();
  ++line->said;
}

}  // namespace pmpiaccel
