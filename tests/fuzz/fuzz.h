// A fuzz target is linked either with libFuzzer or with replay.cpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

#define REQUIRE(property) require(property, #property)

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "this doesn't hold: %s\n", property);
  std::abort();
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// So that a message can neither look like two nor steer a terminal.
inline bool is_one_plain_line(std::string_view message) {
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  return !message.empty() && std::ranges::none_of(message, is_control);
}
