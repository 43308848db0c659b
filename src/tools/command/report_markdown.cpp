// A Document as Markdown, with a file for each plot.
#include <fmt/format.h>

#include <cctype>

#include "tools/command/report_render.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

using Files = std::map<std::string, std::string>;

constexpr std::size_t kLongestSlug = 80;

bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

// Escapes no more than could take effect, so that the source stays readable.
std::string escaped(std::string_view raw) {
  const std::string text = ' ' + printable(raw) + ' ';
  std::string plain;
  for (std::size_t at = 1; at + 1 < text.size(); ++at) {
    const char letter = text[at];
    const bool within_word = is_alphanumeric(text[at - 1]) && is_alphanumeric(text[at + 1]);
    const bool makes_link =
        (letter == ':' && text[at + 1] != ' ') || (letter == '.' && plain.ends_with("www"));
    if (std::string_view("\\`*[]<>|&~#$@").find(letter) != std::string_view::npos ||
        (letter == '_' && !within_word) || makes_link)
      plain += '\\';
    plain += letter;
  }
  return plain;
}

std::string as_link(std::string_view file) {
  std::string link;
  for (const char letter : file) {
    if (is_alphanumeric(letter) || letter == '-' || letter == '.')
      link += letter;
    else
      link += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return link;
}

std::string slug_of(std::string_view title) {
  std::string slug;
  for (const char letter : title.substr(0, kLongestSlug)) {
    if (is_alphanumeric(letter))
      slug += static_cast<char>(std::tolower(letter));
    else if (!slug.empty() && !slug.ends_with('-'))
      slug += '-';
  }
  if (slug.ends_with('-')) slug.pop_back();
  return slug;
}

std::string table_markdown(const Table& table) {
  if (table.rows.empty()) return "";
  std::string text = "\n|";
  std::string rule = "\n|";
  for (const Column& column : table.columns) {
    text += fmt::format(" {} |", escaped(cell_text(column.title, Unit::name)));
    rule += column.is_numeric() ? "--:|" : "---|";
  }
  text += rule;
  for (const auto& row : table.rows) {
    text += "\n|";
    for (std::size_t at = 0; at < row.size(); ++at)
      text += fmt::format(" {} |", escaped(cell_text(row[at], table.columns[at].unit)));
  }
  return text + '\n';
}

// Adds the plot's file, and returns what shows it.
std::string add_plot(const Plot& plot, const std::string& name, Files& files) {
  const std::string title = title_of(plot);
  std::string file = fmt::format("{}-{}.svg", name, slug_of(title));
  for (std::size_t number = files.size(); files.contains(file); ++number)
    file = fmt::format("{}-{}-{}.svg", name, slug_of(title), number);
  files[file] = as_svg(plot, SvgUse::as_file);
  return fmt::format("\n![{}]({})\n", escaped(title), as_link(file));
}

}  // namespace

Files as_markdown(const Document& document, const std::string& name) {
  Files files;
  const Overloaded markdown_of{
      [](const Heading& heading) { return "\n## " + escaped(heading.text) + '\n'; },
      [](const Paragraph& words) { return '\n' + escaped(words.text) + '\n'; },
      [](const Table& table) { return table_markdown(table); },
      [&](const Plot& plot) { return add_plot(plot, name, files); }};
  std::string page = "# " + escaped(document.title) + '\n';
  for (const Block& block : document.blocks) page += std::visit(markdown_of, block);
  files[name + ".md"] = page;
  return files;
}

}  // namespace pmpiaccel::command::report
