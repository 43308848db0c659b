// The forms in which a Document is shown.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tools/command/report_document.h"

namespace pmpiaccel::command::report {

// Without the plots.
std::string as_terminal_text(const Document& document);

// The tables alone, with their numbers unrounded.
std::string as_json(const Document& document);

std::string as_html(const Document& document);

// The text of each file, by its name: NAME.md, and NAME-TITLE.svg for each plot.
std::map<std::string, std::string> as_markdown(const Document& document, const std::string& name);

// Text keeps its size at any width. A plot within a page takes its colours from kPlotStyle there.
enum class SvgUse { within_page, as_file };
std::string as_svg(const Plot& plot, SvgUse use);

constexpr std::string_view kPlotStyle =
    ":root{color:#1c2128;background:#fff}"
    "@media(prefers-color-scheme:dark){:root{color:#e2e7ec;background:#14181d}}";

}  // namespace pmpiaccel::command::report
