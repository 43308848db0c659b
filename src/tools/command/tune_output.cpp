#include "tools/command/tune_output.h"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "base/output_file.h"
#include "base/sizes.h"
#include "plan/tuning_file.h"

namespace pmpiaccel::command {
namespace {

using plan::Tuning;

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

std::string heading() {
  return fmt::format(
      "# Routes for pmpiaccel, which reads this file if PMPIACCEL_TUNING names it.\n"
      "# A range lasts until the next begins. Leave out ranks or nodes to mean any.\n"
      "format = {}\n",
      plan::kTuningFormat);
}

std::string with_tables(const std::string& text, std::string_view tables) {
  return fmt::format("{}\n\n{}", boost::trim_right_copy(text), tables);
}

// A table's text runs from the comments above it to those above the next.
std::string without_tables(std::string_view file, const plan::TuningFile& parsed,
                           const Tuning& unwanted) {
  std::istringstream lines{std::string(file)};
  std::string kept;
  std::string comments;
  bool keeping = true;
  std::size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    const auto table = parsed.table_at_line.find(++number);
    if (table != parsed.table_at_line.end()) keeping = !unwanted.tables().contains(table->second);
    comments += line + '\n';
    if (boost::trim_left_copy(line).starts_with('#')) continue;
    if (keeping) kept += comments;
    comments.clear();
  }
  return kept + comments;
}

bool means(std::string_view text, const Tuning& wanted) try {
  return plan::parse_tuning(text, "").tuning == wanted;
} catch (const Error&) {
  return false;
}

}  // namespace

std::string write_table(const Tuning::Scope& scope, const Tuning::Table& ranges) {
  std::string text = fmt::format("[[{}]]\n", name_of(scope.collective));
  if (scope.ranks != Tuning::kAny) text += fmt::format("ranks = {}\n", scope.ranks);
  if (scope.nodes != Tuning::kAny) text += fmt::format("nodes = {}\n", scope.nodes);
  text += "ranges = [\n";
  for (const auto& [from, route] : ranges) {
    text += fmt::format("  {{ from = {:?}, route = {:?} }},\n", write_size(from),
                        route ? name_of(*route) : "auto");
  }
  return text + "]\n";
}

std::string merge_tables(std::string_view file, std::string_view tables, const std::string& name) {
  std::string fresh = with_tables(heading(), tables);
  if (is_blank(file)) return fresh;
  const plan::TuningFile old = plan::parse_tuning(file, name);
  const Tuning added = plan::parse_tuning(fresh, name).tuning;
  Tuning wanted = old.tuning;
  for (const auto& [scope, ranges] : added.tables()) wanted.set(scope, ranges);

  std::string edited = with_tables(without_tables(file, old, added), tables);
  if (means(edited, wanted)) return edited;
  // TOML has other ways to write the same tables, which can't be cut or added to line by line.
  std::string rewritten = heading();
  for (const auto& [scope, ranges] : old.tuning.tables()) {
    if (!added.tables().contains(scope))
      rewritten = with_tables(rewritten, write_table(scope, ranges));
  }
  return with_tables(rewritten, tables);
}

TuningOutput::TuningOutput(std::string path) : path_(std::move(path)) {
  check_writable(path_);
  if (const std::string text = present_text(); !is_blank(text)) plan::parse_tuning(text, path_);
}

std::string TuningOutput::present_text() const {
  std::error_code unreachable;
  return std::filesystem::exists(path_, unreachable) ? plan::read_tuning_text(path_) : "";
}

void TuningOutput::add(std::string_view tables) const {
  const std::string text = merge_tables(present_text(), tables, path_);
  if (text.size() > plan::kMaxTuningBytes) {
    throw Error(fmt::format("{} would be over {}, the limit for a tuning file", path_,
                            write_size(plan::kMaxTuningBytes)));
  }
  replace_file(path_, text);
}

}  // namespace pmpiaccel::command
