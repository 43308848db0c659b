// A Document as plain text.
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "tools/command/report_render.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

constexpr std::size_t kLineWidth = 100;

std::string wrapped(const std::string& text, std::string_view indent) {
  std::string lines;
  std::string line;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (!line.empty() && width_of(line) + 1 + width_of(word) > kLineWidth)
      lines += std::exchange(line, "") + '\n';
    line += line.empty() ? indent : " ";
    line += word;
  }
  return lines + line + '\n';
}

std::string underlined(std::string_view text, char stroke) {
  const std::string shown = printable(text);
  return fmt::format("{}\n{}\n", shown, std::string(std::min(width_of(shown), kLineWidth), stroke));
}

std::string table_text(const Table& table) {
  // The first line has the titles.
  std::vector<std::string> lines(table.rows.size() + 1);
  std::vector<std::string> sentences(lines.size());
  for (std::size_t at = 0; at < table.columns.size(); ++at) {
    const Column& column = table.columns[at];
    std::vector cells{cell_text(column.title, Unit::name)};
    for (const auto& row : table.rows) cells.push_back(cell_text(row[at], column.unit));
    if (column.unit == Unit::sentence) {
      for (std::size_t line = 1; line < lines.size(); ++line)
        sentences[line] += wrapped(cells[0] + ": " + cells[line], "    ");
      continue;
    }
    const std::size_t width = width_of(std::ranges::max(cells, {}, width_of));
    for (std::size_t line = 0; line < lines.size(); ++line) {
      lines[line] += column.is_numeric() ? fmt::format("{:>{}}  ", cells[line], width)
                                         : fmt::format("{:<{}}  ", cells[line], width);
    }
  }
  std::string text;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    lines[line].erase(lines[line].find_last_not_of(' ') + 1);
    text += lines[line] + '\n' + sentences[line];
  }
  return text;
}

}  // namespace

std::string as_terminal_text(const Document& document) {
  std::string text = underlined(document.title, '=');
  std::string_view gap = "\n";  // none below a heading
  const auto add = [&](const std::string& lines) {
    text.append(std::exchange(gap, "\n")) += lines;
  };
  for (const Block& block : document.blocks) {
    std::visit(Overloaded{[&](const Heading& heading) {
                            add(underlined(heading.text, '-'));
                            gap = "";
                          },
                          [&](const Paragraph& words) { add(wrapped(printable(words.text), "")); },
                          [&](const Table& table) {
                            if (!table.rows.empty()) add(table_text(table));
                          },
                          [](const Plot&) {}},
               block);
  }
  return text;
}

}  // namespace pmpiaccel::command::report
