#include "tools/command/report_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>

#include "base/sizes.h"

namespace pmpiaccel::command::report {
namespace {

// MPICH's limit for a communicator's name.
constexpr std::size_t kLongestName = 128;

// Controls, marks of direction, line separators, and what XML forbids.
constexpr std::pair<char32_t, char32_t> kUnprintable[] = {
    {0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200e, 0x200f},
    {0x2028, 0x202e}, {0x2066, 0x2069}, {0xfffe, 0xffff}, {0x110000, 0xffffffff}};

std::string three_digits(double number) {
  if (number == 0) return "0";
  if (number < 0.01 || number >= 1e9) return fmt::format("{:.2g}", number);
  const int decimals = int{number < 99.95} + int{number < 9.995} + int{number < 0.09995};
  return fmt::format("{:.{}f}", number, decimals);
}

std::string number_text(double number, Unit unit) {
  switch (unit) {
    case Unit::seconds:
      return time_text(number);
    case Unit::microseconds:
      return time_text(number / 1e6);
    case Unit::share:
      return number > 0 && number < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * number);
    default:
      return three_digits(number) + 'x';
  }
}

}  // namespace

std::string printable(std::string_view text, std::size_t most) {
  std::string shown;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    if (most-- == 0) return shown + "…";
    const char* const start = next;
    const char32_t letter = boost::locale::utf::utf_traits<char>::decode(next, end);
    const auto holds_letter = [&](auto range) {
      return range.first <= letter && letter <= range.second;
    };
    // A broken sequence must not swallow the letter after it.
    if (letter == boost::locale::utf::illegal) next = start + 1;
    shown += std::ranges::any_of(kUnprintable, holds_letter) ? "\ufffd" : std::string(start, next);
  }
  return shown;
}

std::string markup_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("<>&\"").find(letter) == std::string_view::npos)
      escaped += letter;
    else
      escaped += fmt::format("&#{};", int{letter});
  }
  return escaped;
}

std::size_t width_of(std::string_view text) {
  // fmt knows which letters are wide, and tells only by how much it pads.
  const std::size_t padding = fmt::formatted_size("{:{}}", text, text.size()) - text.size();
  return text.size() - padding;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(std::uint64_t bytes) {
  if (!std::in_range<std::int64_t>(bytes)) return fmt::format("{} B", bytes);
  std::string size = write_size(static_cast<std::int64_t>(bytes));
  return size.back() <= '9' ? size + " B" : size.insert(size.size() - 1, " ") + "iB";
}

std::string time_text(double seconds, Digits digits) {
  if (seconds == 0) return "0";
  const auto with_unit = [&](double number, const char* unit) {
    return digits == Digits::whole ? fmt::format("{:g} {}", number, unit)
                                   : three_digits(number) + ' ' + unit;
  };
  for (const auto& [unit, in_a_second] : {std::pair{"ns", 1e9}, {"µs", 1e6}, {"ms", 1e3}}) {
    if (seconds * in_a_second < 999.5) return with_unit(seconds * in_a_second, unit);
  }
  return with_unit(seconds, "s");
}

std::string cell_text(const Value& value, Unit unit) {
  return std::visit(
      Overloaded{[](std::monostate) { return std::string("-"); },
                 [&](const std::string& text) {
                   return unit == Unit::sentence ? printable(text) : printable(text, kLongestName);
                 },
                 [](bool truth) { return std::string(truth ? "yes" : "no"); },
                 [&](std::uint64_t whole) {
                   return unit == Unit::bytes ? size_text(whole) : std::to_string(whole);
                 },
                 [&](double number) { return number_text(number, unit); }},
      value);
}

}  // namespace pmpiaccel::command::report
