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

// A slot in a table of 2^Bits for an MPI handle, which is an int or a pointer.
template <int Bits, class Handle>
std::size_t slot_of_handle(Handle handle) {
  return std::hash<Handle>()(handle) * 0x9E3779B97F4A7C15U >> (64 - Bits);
}

}  // namespace pmpiaccel
