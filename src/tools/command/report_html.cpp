// A Document as one page that needs no other file.
#include <fmt/format.h>

#include "tools/command/report_render.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

constexpr std::string_view kPage = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>
{plot_style}{page_style}</style>
</head>
<body>
<h1>{title}</h1>
{body}</body>
</html>
)";

constexpr std::string_view kPageStyle = R"(
body{font:15px/1.5 system-ui,sans-serif;max-width:72rem;margin:0 auto;padding:1rem;
  overflow-wrap:break-word}
h1{font-size:1.6rem;line-height:1.25}
h2{font-size:1.2rem;line-height:1.25;margin-top:2.5rem}
p{max-width:45rem}
svg{display:block;max-width:100%;margin:1rem 0}
.table{overflow-x:auto;margin:1rem 0}
table{border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:.25rem .6rem;text-align:left;white-space:nowrap}
tbody{border-top:1px solid #8885}
tbody:hover{background:#8882}
.number{text-align:right}
.sentence{padding:0 .6rem .25rem 1.5rem;white-space:normal}
.sentence div{max-width:min(45rem,100vw - 5rem)}
)";

// With its sentences, each of which has a line of its own.
std::string row_html(const std::vector<Column>& columns, const std::vector<Value>& row) {
  std::string cells;
  std::string sentences;
  for (std::size_t at = 0; at < row.size(); ++at) {
    const Column& column = columns[at];
    const std::string text = markup_text(cell_text(row[at], column.unit));
    if (column.unit == Unit::sentence) {
      sentences += fmt::format(R"(<tr><td class="sentence" colspan="{}"><div><b>{}:</b> {}</div>)",
                               row.size(), markup_text(column.title), text);
    } else {
      cells += (column.is_numeric() ? R"(<td class="number">)" : "<td>") + text;
    }
  }
  return fmt::format("<tbody><tr>{}{}</tbody>\n", cells, sentences);
}

std::string table_html(const Table& table) {
  if (table.rows.empty()) return "";
  std::string html = R"(<div class="table"><table><thead><tr>)";
  for (const Column& column : table.columns) {
    if (column.unit == Unit::sentence) continue;
    html += column.is_numeric() ? R"(<th class="number">)" : "<th>";
    html += markup_text(cell_text(column.title, Unit::name));
  }
  html += "</thead>\n";
  for (const auto& row : table.rows) html += row_html(table.columns, row);
  return html + "</table></div>\n";
}

}  // namespace

std::string as_html(const Document& document) {
  const Overloaded html_of{
      [](const Heading& heading) { return "<h2>" + markup_text(heading.text) + "</h2>\n"; },
      [](const Paragraph& words) { return "<p>" + markup_text(words.text) + "</p>\n"; },
      [](const Table& table) { return table_html(table); },
      [](const Plot& plot) { return as_svg(plot, SvgUse::within_page); }};
  std::string body;
  for (const Block& block : document.blocks) body += std::visit(html_of, block);
  return fmt::format(kPage, fmt::arg("title", markup_text(document.title)),
                     fmt::arg("plot_style", kPlotStyle), fmt::arg("page_style", kPageStyle),
                     fmt::arg("body", body));
}

}  // namespace pmpiaccel::command::report
