// Compares two results of one reduction, which may have combined the ranks in different orders.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/reduction.h"
#include "plan/layout.h"

namespace pmpiaccel::runtime {

struct Tolerance {
  // One for each of a rank's elements, to be summed over the ranks. None if the arithmetic is
  // exact.
  std::vector<double> magnitudes(const std::byte* input, std::int64_t count) const;

  // Describes the first element of `got` that no order of the operands could explain.
  std::optional<std::string> first_difference(const std::byte* got, const std::byte* expected,
                                              std::int64_t count,
                                              std::span<const double> summed_magnitudes) const;

  kernels::Reduction reduction;
  const plan::Layout& layout;
  int ranks;
};

}  // namespace pmpiaccel::runtime
