#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace pmpiaccel {

// These are the same in every process that runs this build.
inline std::uint64_t hash_bytes(const void* first, std::size_t bytes) {
  return std::hash<std::string_view>{}({static_cast<const char*>(first), bytes});
}

template <class... Integers>
std::uint64_t hash_of(Integers... values) {
  const std::uint64_t words[] = {static_cast<std::uint64_t>(values)...};
  return hash_bytes(words, sizeof words);
}

}  // namespace pmpiaccel
