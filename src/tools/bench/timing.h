// The clock and the one statistic that every figure uses.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

template <typename Work>
double seconds_taken(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace bench
