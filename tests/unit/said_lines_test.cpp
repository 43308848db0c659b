#include "base/said_lines.h"

#include <criterion/criterion.h>

#include <memory>
#include <string>

namespace pmpiaccel {
namespace {

struct Ranks {
  bool says(int rank, const std::string& text) {
    bool said = false;
    lines.say_once(text, counts.at(rank), [&] { said = true; });
    return said;
  }

  SaidLines lines;
  std::array<SaidLines::Counts, 2> counts;
};

}  // namespace

Test(said_lines, appear_as_often_as_on_any_one_rank) {
  const auto node = std::make_unique<Ranks>();
  cr_expect(node->says(0, "a"));
  cr_expect_not(node->says(1, "a"));
  cr_expect(node->says(1, "b"));
  cr_expect(node->says(1, "a"));
  cr_expect(node->says(1, "a"));
  cr_expect_not(node->says(0, "a"));
}

Test(said_lines, are_not_lost_when_the_record_is_full) {
  const auto node = std::make_unique<Ranks>();
  for (std::size_t i = 0; i < 3 * SaidLines::kCapacity; ++i)
    cr_assert(node->says(0, std::to_string(i)));
}

}  // namespace pmpiaccel
