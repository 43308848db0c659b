#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace pmpiaccel {

// The same in every process that runs this build.
template <class... Integers>
std::uint64_t hash_of(Integers... values) {
  const std::uint64_t words[] = {static_cast<std::uint64_t>(values)...};
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(words), sizeof words});
}

}  // namespace pmpiaccel
