#include "random/shrinker.h"

#include <algorithm>

namespace mpitest {
namespace {

// Drops runs of items, ever shorter ones, for as long as the rest `suffices`.
template <class Item, class Suffices>
std::vector<Item> fewest(std::vector<Item> items, Suffices suffices) {
  for (std::ptrdiff_t run = std::ssize(items); run > 0;) {
    for (std::ptrdiff_t first = 0; first < std::ssize(items);) {
      std::vector<Item> rest = items;
      rest.erase(rest.begin() + first, rest.begin() + std::min(first + run, std::ssize(rest)));
      if (suffices(rest)) {
        items = std::move(rest);
      } else {
        first += run;
      }
    }
    run = run == 1 ? 0 : (std::min(run, std::ssize(items)) + 1) / 2;
  }
  return items;
}

}  // namespace

Steps shrink(Steps steps, const std::function<bool(const Steps&)>& fails) {
  const auto drop_steps = [&] {
    steps = fewest(steps, [&](const Steps& rest) { return !rest.empty() && fails(rest); });
  };
  drop_steps();
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto fails_with = [&](const Step& other) {
      Steps changed = steps;
      changed[i] = other;
      return fails(changed);
    };
    const auto with_only = [whole = steps[i]](const std::vector<std::string>& kept) {
      Step step = whole;
      for (const std::string& field : fields_of(whole)) {
        if (std::ranges::count(kept, field) == 0) step = without(step, field);
      }
      return step;
    };
    steps[i] = with_only(
        fewest(fields_of(steps[i]), [&](const auto& kept) { return fails_with(with_only(kept)); }));
    for (Step smaller = steps[i]; (smaller.bytes /= 2) > Step().bytes && fails_with(smaller);) {
      steps[i] = smaller;
    }
  }
  // A step that has lost its communicator no longer needs the one that made it.
  drop_steps();
  return steps;
}

}  // namespace mpitest
