#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace pmpiaccel {

template <class Integer>
constexpr Integer round_up(Integer value, std::type_identity_t<Integer> unit) {
  return (value + unit - 1) / unit * unit;
}

// Reads "65536", "64k", "64 kb", "1.5 gib" and so on, in lower case. All units are powers of 1024.
std::optional<std::int64_t> read_size(std::string_view text);

// In the largest unit that keeps the number whole: "100", "64K", "1536M".
std::string write_size(std::int64_t bytes);

}  // namespace pmpiaccel
