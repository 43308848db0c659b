#include "runtime/report.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "plan/reasons.h"

namespace pmpiaccel::runtime {
namespace {

using Json = nlohmann::ordered_json;
// The ordered kind takes quadratic time to read an object with many keys.
using GivenJson = nlohmann::json;

// Fields may be added within a format.
constexpr int kFormat = 1;
constexpr int kMostNesting = 32;

// Before parsing, which would spend a hundred bytes on each bracket.
void check_nesting(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > kMostNesting)
      throw Error(fmt::format("it is nested more than {} deep", kMostNesting));
  }
}

const GivenJson::array_t& list(const GivenJson& object, const char* name) {
  const GivenJson& value = object.at(name);
  if (!value.is_array()) throw Error(fmt::format("\"{}\" is not a list", name));
  return value.get_ref<const GivenJson::array_t&>();
}

void write_totals(const Totals& totals, Json& into) {
  into.update({{"calls", totals.calls},
               {"bytes", totals.bytes},
               {"seconds", totals.seconds},
               {"stream_seconds", totals.stream_seconds},
               {"waiting_seconds", totals.waiting_seconds},
               {"transfer_seconds", totals.transfer_seconds}});
}

template <class Number>
Number amount(const GivenJson& object, const char* name, bool required = true) {
  if (!required && !object.contains(name)) return 0;
  const GivenJson& value = object.at(name);
  if (!value.is_number() || value.get<double>() < 0 || value.get<double>() >= 0x1p64)
    throw Error(fmt::format("\"{}\" is not a number from 0 to 2^64", name));
  return value.get<Number>();
}

Totals read_totals(const GivenJson& from) {
  return {amount<std::uint64_t>(from, "calls"),
          amount<std::uint64_t>(from, "bytes"),
          amount<double>(from, "seconds"),
          amount<double>(from, "stream_seconds", false),
          amount<double>(from, "waiting_seconds", false),
          amount<double>(from, "transfer_seconds", false)};
}

}  // namespace

Totals& Totals::operator+=(const Totals& more) {
  calls += more.calls;
  bytes += more.bytes;
  seconds += more.seconds;
  stream_seconds += more.stream_seconds;
  waiting_seconds += more.waiting_seconds;
  transfer_seconds += more.transfer_seconds;
  return *this;
}

Report::Row& Report::row_for(const Path& path) {
  const auto [entry, is_new] = rows_.try_emplace(path);
  const plan::Reason reason = is_new ? plan::reason_with_text(path.reason) : nullptr;
  if (reason != nullptr && reason->cure != nullptr) entry->second.cure = reason->cure;
  return entry->second;
}

void Report::add(const Path& path, Part part, const Totals& totals) {
  std::string& name = part.communicator;
  if (!name.empty() && name != kOtherCommunicators) {
    if (communicators_.size() < kMostCommunicatorNames) communicators_.insert(name);
    if (!communicators_.contains(name)) name = kOtherCommunicators;
  }
  Row& row = row_for(path);
  row.totals += totals;
  row.parts[part] += totals;
}

void Report::add(const Report& other) {
  ranks += other.ranks;
  job_seconds += other.job_seconds;
  for (const auto& [path, row] : other.rows_) {
    for (const auto& [part, totals] : row.parts) add(path, part, totals);
  }
}

Report Report::parse(std::string_view json) try {
  check_nesting(json);
  const GivenJson whole = GivenJson::parse(json);
  if (const GivenJson& format = whole.at("format"); format != kFormat) {
    throw Error(format.is_number() ? fmt::format("its format is {}, and this release reads {}",
                                                 format.dump(), kFormat)
                                   : "\"format\" is not a number");
  }
  Report report;
  report.ranks = static_cast<int>(std::min<double>(amount<double>(whole, "ranks"), INT32_MAX));
  report.version = whole.value("version", "");
  report.program = whole.value("program", "");
  report.job_seconds = amount<double>(whole, "job_seconds", false);
  for (const GivenJson& given : list(whole, "routes")) {
    const Path path{given.at("call"), given.at("route"), given.at("reason")};
    Row& row = report.row_for(path);
    row.cure = given.value("cure", row.cure);
    if (!given.contains("parts") || list(given, "parts").empty()) {
      row.totals += read_totals(given);
      continue;
    }
    for (const GivenJson& part : list(given, "parts")) {
      report.add(path, {part.at("communicator"), amount<std::uint64_t>(part, "up_to_bytes")},
                 read_totals(part));
    }
  }
  return report;
} catch (const Json::exception& error) {
  const std::string_view text = error.what();  // after "[json.exception.KIND] "
  throw Error(std::string(text.substr(text.find(' ') + 1)));
}

std::string Report::as_json() const {
  Json routes = Json::array();
  for (const auto& [path, row] : rows_) {
    Json entry{{"call", path.call}, {"route", path.route}, {"reason", path.reason}};
    if (!row.cure.empty()) entry["cure"] = row.cure;
    write_totals(row.totals, entry);
    for (const auto& [part, totals] : row.parts) {
      Json piece{{"communicator", part.communicator}, {"up_to_bytes", part.up_to_bytes}};
      write_totals(totals, piece);
      entry["parts"].push_back(std::move(piece));
    }
    routes.push_back(std::move(entry));
  }
  const Json whole{{"format", kFormat}, {"version", version},         {"program", program},
                   {"ranks", ranks},    {"job_seconds", job_seconds}, {"routes", routes}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string Report::as_table() const {
  std::string table =
      fmt::format("pmpiaccel: routes taken, summed over {} rank{}\n", ranks, ranks == 1 ? "" : "s");
  const auto add_line = [&](const auto&... cells) {
    table += fmt::format("{:<30} {:<12} {:>10} {:>15} {:>11}  {}\n", cells...);
  };
  add_line("call", "route", "calls", "bytes", "seconds", "reason");
  for (const auto& [path, row] : rows_) {
    add_line(path.call, path.route, row.totals.calls, row.totals.bytes,
             fmt::format("{:.6f}", row.totals.seconds), path.reason);
  }
  return table;
}

}  // namespace pmpiaccel::runtime
