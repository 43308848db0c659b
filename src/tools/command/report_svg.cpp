// Plots as SVG. Places are given in percent across and in pixels down, so that a narrow page
// squeezes the drawing and not its text.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/sizes.h"
#include "tools/command/report_render.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

// Each stands out on white and on near black.
constexpr std::array kColours{"#2f7de1", "#e8710a", "#1fa06b", "#a468e0", "#dc4458", "#14a5b8",
                              "#b8960c", "#dd62b0", "#7f9c2c", "#a9744f", "#6c74b8", "#87909a"};

constexpr int kWidth = 720;
constexpr double kLineHeight = 18;
constexpr double kLeft = 1;
constexpr double kRight = 99;
// What a telephone's screen has room for.
constexpr std::size_t kLettersAcross = 48;

struct Place {
  double percent;
  double y;
};

const char* colour(std::size_t number) { return kColours[number % kColours.size()]; }

std::string text_at(Place place, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x=\"{:.2f}%\" y=\"{:.1f}\"{}>{}</text>\n", place.percent, place.y,
                     attributes, markup_text(text));
}

std::string segment(Place from, Place to, std::string_view attributes = "") {
  return fmt::format("<line x1=\"{:.2f}%\" y1=\"{:.1f}\" x2=\"{:.2f}%\" y2=\"{:.1f}\"{}/>\n",
                     from.percent, from.y, to.percent, to.y, attributes);
}

// A drawing that grows downwards.
struct Canvas {
  std::string shapes;
  double bottom = 0;
};

struct LegendEntry {
  std::string label;
  std::string stroke;
};

void draw_legend(const std::vector<LegendEntry>& entries, Canvas& canvas) {
  const auto is_short = [](const LegendEntry& entry) { return entry.label.size() <= 18; };
  const std::size_t columns = std::ranges::all_of(entries, is_short) ? 2 : 1;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (at % columns == 0) canvas.bottom += kLineHeight;
    canvas.shapes +=
        fmt::format(R"(<svg x="{}" y="{}" overflow="visible"><path d="M0 -4h22"{}/>{}</svg>)",
                    6 + at % columns * 160, canvas.bottom, entries[at].stroke,
                    text_at({0, 0}, printable(entries[at].label, kLettersAcross), R"( dx="28")"));
  }
}

double total_of(const BarPlot::Bar& bar) {
  return std::accumulate(bar.seconds.begin(), bar.seconds.end(), 0.0);
}

void draw(const BarPlot& plot, Canvas& canvas) {
  if (plot.layers.size() > 1) {
    std::vector<LegendEntry> legend;
    legend.reserve(plot.layers.size());
    for (const std::string& layer : plot.layers) {
      legend.push_back(
          {layer, fmt::format(R"( stroke="{}" stroke-width="10")", colour(legend.size()))});
    }
    draw_legend(legend, canvas);
    canvas.bottom += 6;
  }
  double longest = 0;
  for (const BarPlot::Bar& bar : plot.bars) longest = std::max(longest, total_of(bar));
  for (const BarPlot::Bar& bar : plot.bars) {
    const double y = canvas.bottom + kLineHeight;
    canvas.shapes += text_at({kLeft, y}, printable(bar.label, kLettersAcross - 8));
    canvas.shapes += text_at({kRight, y}, time_text(total_of(bar)), R"( text-anchor="end")");
    canvas.shapes += segment({kLeft, y + 11}, {kRight, y + 11},
                             R"( stroke="#888" opacity=".12" stroke-width="12")");
    double left = kLeft;
    for (std::size_t layer = 0; layer < bar.seconds.size(); ++layer) {
      if (bar.seconds[layer] == 0) continue;
      const double width = bar.seconds[layer] / longest * (kRight - kLeft);
      canvas.shapes +=
          fmt::format(R"(<rect x="{:.2f}%" y="{}" width="{:.2f}%" height="12" fill="{}">)"
                      "<title>{}: {}</title></rect>\n",
                      left, y + 5, width, colour(layer), markup_text(plot.layers[layer]),
                      time_text(bar.seconds[layer]));
      left += width;
    }
    canvas.bottom = y + kLineHeight;
  }
}

// Runs between whole powers of a base, with a tick at each `step` of them.
struct Axis {
  Axis(const std::vector<double>& exponents, int most_steps)
      : first(static_cast<int>(std::floor(std::ranges::min(exponents)))),
        last(std::max(first + 1, static_cast<int>(std::ceil(std::ranges::max(exponents))))),
        step(round_up(last - first, most_steps) / most_steps) {
    last = first + round_up(last - first, step);
  }

  double between(double start, double end, double exponent) const {
    return std::lerp(start, end, (exponent - first) / (last - first));
  }

  int first;
  int last;
  int step;
};

class Frame {
 public:
  static constexpr double kHeight = 240;

  Frame(const Axis& sizes, const Axis& times, double top)
      : sizes_(sizes), times_(times), top_(top) {}

  Place place_of(const LinePlot::Point& point) const {
    return at(std::log2(point.bytes), std::log10(point.seconds));
  }

  std::string grid() const {
    constexpr std::string_view kFaint = R"( stroke="#888" opacity=".35")";
    std::string shapes;
    for (int power = sizes_.first; power <= std::min(sizes_.last, 63); power += sizes_.step) {
      const Place foot = at(power, times_.first);
      shapes += segment(foot, at(power, times_.last), kFaint);
      shapes += text_at(foot, size_text(1ULL << power), R"( dy="16" text-anchor="middle")");
    }
    for (int power = times_.first; power <= times_.last; power += times_.step) {
      const Place start = at(sizes_.first, power);
      shapes += segment(start, at(sizes_.last, power), kFaint);
      shapes += text_at(start, time_text(std::pow(10, power), Digits::whole),
                        R"( dx="-6" dy="4" text-anchor="end")");
    }
    return shapes;
  }

 private:
  Place at(double size_exponent, double time_exponent) const {
    return {sizes_.between(17, 91, size_exponent),
            times_.between(top_ + kHeight, top_, time_exponent)};
  }

  Axis sizes_;
  Axis times_;
  double top_;
};

std::string stroke_of(const LinePlot::Line& line) {
  return fmt::format(R"( stroke="{}" stroke-width="{}"{})", colour(line.colour),
                     line.colour == 0 ? 3 : 1.6, line.dashed ? R"( stroke-dasharray="6 3")" : "");
}

std::string line_shapes(const LinePlot::Line& line, const Frame& frame) {
  std::string shapes = fmt::format("<g{} fill=\"{}\">\n", stroke_of(line), colour(line.colour));
  std::optional<Place> before;
  for (const LinePlot::Point& point : line.points) {
    if (!point.fits_axes()) {
      before.reset();
      continue;
    }
    const Place place = frame.place_of(point);
    if (before) shapes += segment(*before, place);
    shapes += fmt::format(
        R"(<circle cx="{:.2f}%" cy="{:.1f}" r="3" stroke="none"><title>{}, {}: {}</title></circle>)",
        place.percent, place.y, markup_text(printable(line.label, kLettersAcross)),
        size_text(point.bytes), time_text(point.seconds));
    before = place;
  }
  return shapes + "</g>\n";
}

std::string measure_of(const Plot& plot) {
  const BarPlot* bars = std::get_if<BarPlot>(&plot);
  return bars != nullptr ? bars->measure : "time of one call, by size";
}

void draw(const LinePlot& plot, Canvas& canvas) {
  std::vector<double> sizes;
  std::vector<double> times;
  std::vector<LegendEntry> legend;
  for (const LinePlot::Line& line : plot.lines) {
    legend.push_back({line.label, stroke_of(line)});
    for (const LinePlot::Point& point : line.points) {
      if (!point.fits_axes()) continue;
      sizes.push_back(std::log2(point.bytes));
      times.push_back(std::log10(point.seconds));
    }
  }
  const Frame frame(Axis(sizes, 5), Axis(times, 8), canvas.bottom + kLineHeight);
  canvas.shapes += frame.grid();
  // The first line is drawn last, to lie on top.
  std::string lines;
  for (const LinePlot::Line& line : plot.lines) lines.insert(0, line_shapes(line, frame));
  canvas.shapes += lines;
  canvas.bottom += Frame::kHeight + 2.5 * kLineHeight;
  draw_legend(legend, canvas);
}

}  // namespace

std::string as_svg(const Plot& plot, SvgUse use) {
  Canvas canvas;
  const bool alone = use == SvgUse::as_file;
  if (alone) canvas.shapes = fmt::format("<style>{}</style>\n", kPlotStyle);
  // On a page, a heading says which work it is.
  const std::string caption = alone ? title_of(plot) + ": " + measure_of(plot) : measure_of(plot);
  canvas.shapes += text_at({kLeft, 14}, printable(caption, 100), R"( font-weight="bold")");
  canvas.bottom = kLineHeight;
  std::visit([&](const auto& kind) { draw(kind, canvas); }, plot);
  return fmt::format(R"(<svg{} width="{}" height="{}" role="img" aria-label="{}" font-size="12" )"
                     R"(font-family="system-ui,sans-serif" fill="currentColor">)"
                     "\n{}</svg>\n",
                     alone ? R"( xmlns="http://www.w3.org/2000/svg")" : "", kWidth,
                     canvas.bottom + 8, markup_text(title_of(plot)), canvas.shapes);
}

}  // namespace pmpiaccel::command::report
