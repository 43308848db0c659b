#include <cmath>
#include <limits>

#include "kernels/arithmetic.h"
#include "property.h"

namespace pmpiaccel::kernels {

Test(reduction, min_and_max_give_the_same_bits_in_either_order) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double values[] = {-kInfinity, -1, -0.0, 0.0, 1, kInfinity};
  const auto same = [](double a, double b) { return a == b && std::signbit(a) == std::signbit(b); };
  for (const double& low : values) {
    for (const double* high = &low; high != std::end(values); ++high) {
      cr_assert(same(apply<Operator::min>(low, *high), low) &&
                same(apply<Operator::min>(*high, low), low));
      cr_assert(same(apply<Operator::max>(low, *high), *high) &&
                same(apply<Operator::max>(*high, low), *high));
    }
    const double nan = std::nan("");
    cr_assert(same(apply<Operator::min>(low, nan), low) &&
              same(apply<Operator::min>(nan, low), low));
    cr_assert(same(apply<Operator::max>(low, nan), low) &&
              same(apply<Operator::max>(nan, low), low));
  }
}

Test(reduction, a_location_goes_to_the_lowest_index_of_the_best_value) {
  using Pair = Located<double, int>;
  const Pair values[] = {{7, 0}, {9, 2}, {std::nan(""), 3}, {9, 1}};
  for (std::size_t first = 0; first < std::size(values); ++first) {
    Pair greatest = values[first];
    for (std::size_t i = 1; i < std::size(values); ++i) {
      greatest = apply<Operator::maxloc>(greatest, values[(first + i) % std::size(values)]);
    }
    cr_assert(greatest.value == 9 && greatest.index == 1);
  }
}

// The encodings are IEEE 754's binary16, and the top half of binary32.
Test(reduction, sixteen_bit_sums_round_to_nearest_even) {
  cr_assert(apply<Operator::sum>(Half{0x3C00}, Half{0x4000}).bits == 0x4200);  // 1 + 2
  cr_assert(apply<Operator::sum>(Half{0x6800}, Half{0x3C00}).bits == 0x6800);  // 2048 + 1
  cr_assert(apply<Operator::sum>(Half{0x6801}, Half{0x3C00}).bits == 0x6802);  // 2050 + 1
  cr_assert(apply<Operator::sum>(Bfloat16{0x3F80}, Bfloat16{0x4000}).bits == 0x4040);
  cr_assert(apply<Operator::sum>(Bfloat16{0x4380}, Bfloat16{0x3F80}).bits == 0x4380);  // 256 + 1
  cr_assert(apply<Operator::min>(Bfloat16{0xBF80}, Bfloat16{0x3F80}).bits == 0xBF80);
}

}  // namespace pmpiaccel::kernels
