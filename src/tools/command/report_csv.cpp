// Reads the benchmark's CSV, also after a spreadsheet or `cat` has had it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/spirit/home/x3.hpp>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "tools/command/report_input.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

using Cells = std::vector<std::string>;

enum Field { kGpu, kGpus, kRanks, kCall, kBytes, kImplementation, kMicroseconds };
constexpr auto kFieldNames = std::to_array<std::string_view>(
    {"gpu", "gpus", "ranks", "call", "bytes", "implementation", "microseconds"});
constexpr auto kFailures = std::to_array<std::string_view>({"crashed", "hung", "wrong", "missing"});

// Each is a column of a table and a line of a plot.
constexpr std::size_t kMostImplementations = 64;
constexpr std::size_t kLongestQuote = 40;

// The first in the header's line. Empty for text that has no such line.
std::optional<char> separator_of(std::string_view csv) {
  const std::string text = folded(csv);
  const std::size_t name = text.find(kFieldNames[kImplementation]);
  if (name == std::string::npos) return std::nullopt;
  const std::size_t line = text.find_last_of("\r\n", name) + 1;
  const std::size_t found = text.find_first_of(",;\t", line);
  return found == std::string::npos ? ',' : text[found];
}

// Takes one row, or a comment, off the front. Boost.Tokenizer would drop doubled quotes.
Cells take_row(std::string_view& rest, char separator) {
  namespace x3 = boost::spirit::x3;
  const auto row_end = x3::eol | x3::eoi;
  const auto spaces = *x3::lit(' ');
  const auto quoted = '"' >> *(~x3::char_('"') | ('"' >> x3::char_('"'))) >> '"';
  const auto bare = !x3::lit('"') >> *(x3::char_ - separator - x3::eol);
  const auto cell = x3::rule<struct Cell, std::string>() = spaces >> (quoted | bare) >> spaces;

  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  Cells cells;
  const char* next = rest.data();
  const char* const end = next + rest.size();
  if (!x3::parse(next, end, '#' >> *(x3::char_ - x3::eol) >> row_end) &&
      !x3::parse(next, end, cell % separator >> row_end, cells))
    throw Error("a quoted cell doesn't end with its closing quote");
  rest.remove_prefix(next - rest.data());
  for (std::string& text : cells) text = trimmed(text);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

class Header {
 public:
  static bool is_one(const Cells& cells) {
    const auto names_field = [](const std::string& cell) {
      return find_name(kFieldNames, cell).has_value();
    };
    return std::ranges::count_if(cells, names_field) > std::ssize(kFieldNames) / 2;
  }

  explicit Header(Cells cells) : width_(cells.size()) {
    for (std::string& cell : cells) cell = folded(cell);
    for (const std::string_view name : kFieldNames) {
      if (const auto count = std::ranges::count(cells, name); count != 1) {
        throw Error(fmt::format("the header has {} column \"{}\"",
                                count == 0 ? "no" : "more than one", name));
      }
      places_.push_back(std::ranges::find(cells, name) - cells.begin());
    }
  }

  // In the order of Field.
  Cells fields_of(const Cells& cells) const {
    if (cells.size() > width_ || cells.size() <= std::ranges::max(places_)) {
      throw Error(
          fmt::format("the row has {}, and the header {}", counted(cells.size(), "cell"), width_));
    }
    Cells fields;
    for (const std::size_t place : places_) fields.push_back(cells[place]);
    return fields;
  }

 private:
  std::size_t width_;
  std::vector<std::size_t> places_;
};

[[noreturn]] void refuse_cell(const Cells& fields, Field field, std::string_view wanted) {
  throw Error(fmt::format("{} is \"{}\", and must be {}", kFieldNames[field],
                          printable(fields[field], kLongestQuote), wanted));
}

std::uint64_t whole_number(const Cells& fields, Field field) {
  const auto number = number_in<std::uint64_t>(fields[field]);
  if (!number) refuse_cell(fields, field, "a whole number, in digits alone");
  return *number;
}

const std::string& name(const Cells& fields, Field field) {
  if (fields[field].empty()) refuse_cell(fields, field, "a name");
  return fields[field];
}

Figures::Result result(const Cells& fields) {
  if (const auto failure = find_name(kFailures, fields[kMicroseconds]))
    return std::string(kFailures[*failure]);
  // The bounds keep every ratio finite.
  const auto time = number_in<double>(fields[kMicroseconds]);
  if (time && (*time == 0 || (*time >= 1e-9 && *time <= 1e15))) return *time;
  refuse_cell(fields, kMicroseconds,
              fmt::format("a time such as 1234.5, or one of {}", fmt::join(kFailures, ", ")));
}

void add_row(const Cells& fields, Figures& figures) {
  Figures::ByImplementation& implementations =
      figures.results[{fields[kGpu], whole_number(fields, kGpus), whole_number(fields, kRanks),
                       name(fields, kCall)}];
  Figures::BySize& sizes = implementations[name(fields, kImplementation)];
  if (implementations.size() > kMostImplementations)
    throw Error(fmt::format("more than {} implementations of one call", kMostImplementations));
  const Figures::Result latest = result(fields);
  Figures::Result& kept = sizes.try_emplace(whole_number(fields, kBytes), latest).first->second;
  if (std::exchange(kept, latest) != latest) ++figures.replaced_rows;
}

std::string no_header() {
  return fmt::format(
      "expected the JSON of PMPIACCEL_REPORT, or the header of `pmpiaccel-bench --csv`: {}",
      fmt::join(kFieldNames, ","));
}

}  // namespace

Figures read_figures(const std::string& path, std::string_view csv) {
  const std::optional<char> separator = separator_of(csv);
  Figures figures{path};
  std::optional<Header> header;
  for (std::string_view rest = csv; separator && !rest.empty();) {
    const std::string_view before = csv.substr(0, csv.size() - rest.size());
    try {
      const Cells cells = take_row(rest, *separator);
      if (Header::is_one(cells)) {
        header.emplace(cells);
      } else if (header && !cells.empty()) {
        add_row(header->fields_of(cells), figures);
      } else if (cells.size() >= kFieldNames.size()) {
        // Anything shorter above the header is a title.
        throw Error(no_header());
      }
    } catch (const Error& error) {
      const auto line =
          1 + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
      throw Error(fmt::format("{}:{}: {}", path, line, error.what()));
    }
  }
  if (!header) throw Error(fmt::format("{}:1: {}", path, no_header()));
  if (figures.results.empty()) throw Error(fmt::format("{}: no row follows the header", path));
  return figures;
}

}  // namespace pmpiaccel::command::report
