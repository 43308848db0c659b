// Numbers and users' text, as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/command/report_document.h"

namespace pmpiaccel::command::report {

// Valid UTF-8 with nothing that steers a terminal or turns text around, cut to `most` characters.
std::string printable(std::string_view text, std::size_t most = std::string::npos);

// Printable, and safe in the text and quoted attributes of HTML and SVG.
std::string markup_text(std::string_view text);

// The columns that printable text takes in a terminal.
std::size_t width_of(std::string_view text);

// "1 rank", "2 ranks".
std::string counted(std::uint64_t count, std::string_view noun);

// Exact: "100 B", "64 KiB".
std::string size_text(std::uint64_t bytes);

// "12.3 µs" and "1.50 s", or "100 ms" and "1 s".
enum class Digits { three, whole };
std::string time_text(double seconds, Digits digits = Digits::three);

// Printable, but not yet escaped.
std::string cell_text(const Value& value, Unit unit);

}  // namespace pmpiaccel::command::report
