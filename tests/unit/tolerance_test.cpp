#include "runtime/tolerance.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "property.h"

namespace pmpiaccel::runtime {
namespace {

using kernels::Element;
using kernels::Operator;

template <class T>
const std::byte* bytes(const T& value) {
  return reinterpret_cast<const std::byte*>(&value);
}

float fold(const std::vector<float>& inputs, Operator op) {
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0],
                         [op](float a, float b) { return op == Operator::sum ? a + b : a * b; });
}

// One input for each rank.
bool accepts(const std::vector<float>& inputs, Operator op, float got, float expected) {
  const plan::Layout layout(sizeof(float));
  const Tolerance tolerance{{Element::f32, op}, layout, static_cast<int>(inputs.size())};
  double magnitude = 0;
  for (const float& input : inputs) magnitude += tolerance.magnitudes(bytes(input), 1)[0];
  return !tolerance.first_difference(bytes(got), bytes(expected), 1, {&magnitude, 1});
}

}  // namespace

Test(tolerance, takes_every_order_and_little_more) {
  std::mt19937 random(1);
  int reordered = 0;
  for (int round = 0; round < 4000; ++round) {
    const Operator op = round % 2 == 0 ? Operator::sum : Operator::prod;
    std::vector<float> inputs(2 + random() % 14);
    for (float& input : inputs) {
      input = std::ldexp(std::uniform_real_distribution<float>(0.5, 1)(random),
                         static_cast<int>(random() % 12) - 6);
      if (random() % 2 == 0) input = -input;
    }
    const float expected = fold(inputs, op);
    std::ranges::shuffle(inputs, random);
    const float got = fold(inputs, op);
    reordered += got != expected;
    cr_assert(accepts(inputs, op, got, expected), "round %d", round);
    const float scale = op == Operator::sum ? std::ranges::max(inputs, {}, fabsf) : expected;
    cr_assert_not(accepts(inputs, op, expected + scale / 10'000, expected), "round %d", round);
  }
  cr_assert_gt(reordered, 1000);
}

Test(tolerance, says_nothing_where_the_order_decides_everything) {
  cr_assert(accepts({3e38F, 3e38F, -3e38F}, Operator::sum, INFINITY, 3e38F));
  cr_assert(accepts({1e-30F, 1e-30F, 1e30F}, Operator::prod, 0, 1e-30F));
  cr_assert(accepts({NAN, 1}, Operator::min, 1, NAN));
  cr_assert(accepts({-0.0F, 0.0F}, Operator::max, 0.0F, -0.0F));
  cr_assert_not(accepts({1, 2}, Operator::sum, NAN, 3));
  cr_assert_not(accepts({1, 2}, Operator::max, std::nextafter(2.0F, 0.0F), 2));
}

Test(tolerance, pairs_differ_by_index_and_not_by_padding) {
  plan::Layout layout;
  layout.append({0, 2});
  layout.append({4, 4});
  layout.set_extent(8);
  const auto differ = [&](std::array<std::int16_t, 4> got) {
    const std::array<std::int16_t, 4> expected{7, 0, 1, 0};
    return Tolerance{{Element::i16_i32, Operator::maxloc}, layout, 2}
        .first_difference(bytes(got), bytes(expected), 1, {})
        .has_value();
  };
  cr_assert(!differ({7, 99, 1, 0}) && differ({7, 0, 2, 0}) && differ({8, 0, 1, 0}));
}

}  // namespace pmpiaccel::runtime
