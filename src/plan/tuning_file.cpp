#include "plan/tuning_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>
#include <climits>
#include <filesystem>
#include <sstream>

#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
// Input such as "[=]" fails an assertion of toml++ 3.3, just before the check that reports it.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include "base/error.h"
#include "base/input_file.h"
#include "base/sizes.h"
#include "base/text.h"
#include "plan/selector.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::size_t kMaxDotsInLine = 64;
constexpr std::int64_t kMaxSize = std::int64_t{1} << 50;

struct Mistake {
  std::size_t line;
  std::string cause;
};

// `where` is a key or a value.
template <class... Arguments>
[[noreturn]] void refuse(const auto& where, fmt::format_string<Arguments...> cause,
                         Arguments&&... arguments) {
  throw Mistake{where.source().begin.line,
                fmt::format(cause, std::forward<Arguments>(arguments)...)};
}

// Syntax

std::vector<std::string> lines_of(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> lines;
  boost::split(lines, text, [](char letter) { return letter == '\n'; });
  return lines;
}

// Keeps from toml++ what it can't take safely.
void screen(std::string& line, std::size_t number) {
  if (line.substr(0, line.size() - 1).find('\r') != std::string::npos)
    throw Mistake{number, "lines must end in LF or CRLF, not in CR alone"};
  // It limits the nesting of values but not that of dotted keys, and frees tables recursively. A
  // key is on one line, and has something between its dots.
  std::size_t dots = 0;
  for (std::size_t at = 1; at < line.size(); ++at) {
    if (line[at] == '.' && line[at - 1] != '.' && ++dots > kMaxDotsInLine)
      throw Mistake{number,
                    fmt::format("nested too deeply: over {} dots in a line", kMaxDotsInLine)};
  }
  // Its version 3.3 has undefined behaviour on some letters beyond ASCII. No key or value has any.
  const auto is_beyond_ascii = [](unsigned char byte) { return byte > 0x7F; };
  if (std::ranges::any_of(line.substr(0, line.find('#')), is_beyond_ascii)) {
    throw Mistake{number,
                  "only comments may go beyond ASCII; look for curly quotes or a no-break space"};
  }
  std::ranges::replace_if(line, is_beyond_ascii, '?');
}

// The commonest slip is a size or a route with no quotes, of which toml++ can make no sense.
std::optional<std::string> find_unquoted(const std::string& line) {
  std::istringstream pairs(line.substr(0, line.find('#')));
  for (std::string pair; std::getline(pairs, pair, ',');) {
    const std::size_t equals = pair.rfind('=');
    if (equals == std::string::npos) continue;
    const std::string key = folded(pair.substr(0, equals));
    std::string value = trimmed(pair.substr(equals + 1, pair.find('}', equals) - equals - 1));
    const bool is_size = key.ends_with("from") && read_size(folded(value)) && value.back() > '9';
    const bool is_word = key.ends_with("route") && !value.empty() &&
                         boost::all(value, boost::is_alpha(std::locale::classic()));
    if (is_size || is_word) return value;
  }
  return std::nullopt;
}

toml::table parse_toml(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw Mistake{1, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8"};
  std::vector<std::string> lines = lines_of(text);
  for (std::size_t index = 0; index < lines.size(); ++index) screen(lines[index], index + 1);
  try {
    return toml::parse(fmt::to_string(fmt::join(lines, "\n")));
  } catch (const toml::parse_error& error) {
    const auto number = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
    if (const auto value = find_unquoted(lines[number - 1]))
      refuse(error, "{0} needs quotes: \"{0}\"", *value);
    std::string cause(error.description());  // may quote the end of the line
    std::erase_if(cause, boost::is_cntrl(std::locale::classic()));
    refuse(error, "{}", cause);
  }
}

// Values

// The values of the keys in `names`, in that order, with null for those left out.
template <std::size_t Count>
std::array<const toml::node*, Count> fields_of(const toml::table& table,
                                               const std::string_view (&names)[Count]) {
  std::array<const toml::node*, Count> values{};
  for (const auto& [key, value] : table) {
    const std::size_t index = std::ranges::find(names, folded(key.str())) - names;
    if (index == Count)
      refuse(key, "unknown key {:?}; the keys here are {}", key.str(), fmt::join(names, ", "));
    if (values[index] != nullptr) refuse(key, "{} is given twice", names[index]);
    values[index] = &value;
  }
  return values;
}

int read_count(const toml::node* value, std::string_view key) {
  if (value == nullptr) return Tuning::kAny;
  const std::int64_t count = value->value_exact<std::int64_t>().value_or(0);
  if (count < 1 || count > INT_MAX)
    refuse(*value, "{} must be a whole number from 1, with no quotes; leave it out for any", key);
  return static_cast<int>(count);
}

std::int64_t read_from(const toml::node& value) {
  const auto bytes = value.is_string() ? read_size(folded(value.ref<std::string>()))
                                       : value.value_exact<std::int64_t>();
  if (!bytes || *bytes < 0 || *bytes > kMaxSize) {
    refuse(value, R"(from must be a size up to {}, such as 65536, "64K" or "1.5 MiB")",
           write_size(kMaxSize));
  }
  return *bytes;
}

std::optional<Route> read_route(const toml::node& value, Collective collective) {
  const std::string given = value.value_or(std::string());
  if (folded(given) == "auto") return std::nullopt;
  std::string choices = "auto";
  for (std::size_t index = 0; index < kRouteNames.size(); ++index) {
    const auto route = static_cast<Route>(index);
    if (!has_route(collective, route)) continue;
    if (folded(given) == name_of(route)) return route;
    choices += fmt::format(", {}", name_of(route));
  }
  if (!value.is_string()) refuse(value, "route must be a name in quotes: {}", choices);
  refuse(value, "{} has no route {:?}; the choices are {}", name_of(collective), given, choices);
}

Tuning::Table read_ranges(const toml::node& value, Collective collective) {
  constexpr std::string_view kExample = R"({ from = "64K", route = "nccl" })";
  if (!value.is_array()) refuse(value, "ranges must be a list such as [{}]", kExample);
  Tuning::Table ranges;
  for (const toml::node& item : *value.as_array()) {
    if (!item.is_table()) refuse(item, "a range looks like {}", kExample);
    const auto [from, route] = fields_of(*item.as_table(), {"from", "route"});
    if (from == nullptr || route == nullptr)
      refuse(item, "a range needs both from and route, as in {}", kExample);
    const std::int64_t bytes = read_from(*from);
    if (!ranges.empty() && bytes <= ranges.back().from) {
      refuse(*from, "sizes must rise from one range to the next, but {} follows {}",
             write_size(bytes), write_size(ranges.back().from));
    }
    ranges.push_back({bytes, read_route(*route, collective)});
  }
  return ranges;
}

// Tables

void read_table(const toml::table& table, Collective collective, TuningFile& into) {
  const auto [ranks, nodes, ranges] = fields_of(table, {"ranks", "nodes", "ranges"});
  const Tuning::Scope scope{collective, read_count(ranks, "ranks"), read_count(nodes, "nodes")};
  if (ranks != nullptr && scope.nodes > scope.ranks)
    refuse(*nodes, "nodes is {}, which is more than ranks", scope.nodes);
  if (ranges == nullptr) refuse(table, "this table has no ranges");
  const std::size_t line = table.source().begin.line;
  if (into.tuning.tables().contains(scope)) {
    const auto other = std::ranges::find_if(
        into.table_at_line, [&](const auto& entry) { return entry.second == scope; });
    const std::size_t other_line = other == into.table_at_line.end() ? line : other->first;
    throw Mistake{std::max(line, other_line),
                  fmt::format("the table at line {} is for the same call, ranks and nodes",
                              std::min(line, other_line))};
  }
  into.tuning.set(scope, read_ranges(*ranges, collective));
  into.table_at_line[line] = scope;
}

// Comes before all else, which a later format may have changed.
const toml::node& check_format(const toml::table& root) {
  for (const auto& [key, value] : root) {
    if (folded(key.str()) != "format") continue;
    const std::int64_t format = value.value_exact<std::int64_t>().value_or(0);
    if (format < 1) refuse(value, "format must be {}, with no quotes", kTuningFormat);
    if (format > kTuningFormat) {
      refuse(value, "format {} needs a later release of pmpiaccel; this one reads format {}",
             format, kTuningFormat);
    }
    return value;
  }
  throw Mistake{1, fmt::format("a tuning file begins with the line format = {}", kTuningFormat)};
}

TuningFile read_root(const toml::table& root) {
  const toml::node& format = check_format(root);
  TuningFile file;
  for (const auto& [key, value] : root) {
    if (&value == &format) continue;
    if (folded(key.str()) == "format") refuse(key, "format is given twice");
    const auto collective = read_collective(key.str());
    if (!collective) {
      refuse(key, "unknown key {:?}; a file has format, and tables that begin with [[{}]]",
             key.str(), fmt::join(kCollectiveNames, "]] or [["));
    }
    if (!value.is_array_of_tables()) refuse(key, "begin each table with [[{}]]", key.str());
    for (const toml::node& table : *value.as_array())
      read_table(*table.as_table(), *collective, file);
  }
  return file;
}

}  // namespace

std::optional<Collective> read_collective(std::string_view name) {
  std::string bare = folded(name);
  if (bare.starts_with("mpi_")) bare.erase(0, 4);
  const auto index = find_name(kCollectiveNames, bare);
  return index ? std::optional(static_cast<Collective>(*index)) : std::nullopt;
}

std::string read_tuning_text(const std::string& path) {
  const auto fail = [&](std::string_view cause) {
    return Error(fmt::format("{}: {}", path, cause));
  };
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) throw fail(error.message());
  if (is_directory(status)) throw fail("is a directory, not a tuning file");
  if (!is_regular_file(status)) throw fail("is not a regular file");

  return read_file(path, kMaxTuningBytes, "a tuning file");
}

TuningFile parse_tuning(std::string_view text, const std::string& name) try {
  return read_root(parse_toml(text));
} catch (const Mistake& mistake) {
  throw Error(fmt::format("{}:{}: {}", name, mistake.line, mistake.cause));
}

}  // namespace pmpiaccel::plan
