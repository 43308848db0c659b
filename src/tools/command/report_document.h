// What `pmpiaccel report` has to say, apart from how it is shown. Strings hold users' text as it
// came, so each renderer escapes all of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace pmpiaccel::command::report {

// For std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

// Empty where nothing is known. A string in a column of numbers is shown as it is.
using Value = std::variant<std::monostate, std::string, bool, std::uint64_t, double>;

template <class Type>
Value value_of(const std::optional<Type>& known) {
  return known ? Value(*known) : Value();
}

// A sentence is too long for a cell, and goes below its row where the format allows.
enum class Unit { name, sentence, count, bytes, seconds, microseconds, share, ratio };

struct Column {
  std::string key;  // in JSON
  std::string title;
  Unit unit;
  std::string group = {};  // in JSON, the object that holds the key, if not the row itself

  bool is_numeric() const { return unit > Unit::sentence; }
};

struct Table {
  std::string key;  // in JSON, where tables with the same key are one list
  std::vector<Column> columns;
  std::vector<std::vector<Value>> rows = {};
  // What the heading says of all rows. JSON has no headings, and repeats it in each.
  std::vector<std::pair<std::string, Value>> common = {};
};

struct Heading {
  std::string text;
};

struct Paragraph {
  std::string text;
};

// Stacked bars, each with one time for each layer.
struct BarPlot {
  struct Bar {
    std::string label;
    std::vector<double> seconds;
  };
  std::string title;
  std::string measure;  // what a bar's length stands for
  std::vector<std::string> layers;
  std::vector<Bar> bars = {};
};

// Time by size, on logarithmic axes.
struct LinePlot {
  struct Point {
    std::uint64_t bytes;
    double seconds;

    // Any other point is a gap in its line.
    bool fits_axes() const { return bytes > 0 && seconds > 0; }
  };
  struct Line {
    std::string label;
    std::size_t colour;  // the first is for the line that matters most
    bool dashed;
    std::vector<Point> points = {};  // by size
  };
  std::string title;
  std::vector<Line> lines = {};

  // If not, it can't be drawn.
  bool has_points() const {
    return std::ranges::any_of(lines, [](const Line& line) {
      return std::ranges::any_of(line.points, &Point::fits_axes);
    });
  }
};

using Plot = std::variant<BarPlot, LinePlot>;

inline std::string title_of(const Plot& plot) {
  return std::visit([](const auto& kind) { return kind.title; }, plot);
}

using Block = std::variant<Heading, Paragraph, Table, Plot>;

struct Document {
  std::string kind;  // in JSON
  std::string title;
  std::vector<Block> blocks = {};

  void add(Block block) { blocks.push_back(std::move(block)); }
};

}  // namespace pmpiaccel::command::report
