#include "runtime/tolerance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>

#include "base/names.h"
#include "kernels/arithmetic.h"

namespace pmpiaccel::runtime {
namespace {

using kernels::Operator;
using Number = std::complex<double>;

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
Number read_number(const std::byte* from) {
  if constexpr (kernels::Narrow<T>) {
    return load<T>(from).widened();
  } else {
    return load<T>(from);
  }
}

template <class T>
std::string read_integer(const std::byte* from) {
  return fmt::to_string(+load<T>(from));
}

// Of an element or, in a pair, of its value.
struct Format {
  Number (*number)(const std::byte*);
  int digits;
  int max_exponent;
  std::size_t bytes;
  std::string (*integer_text)(const std::byte*) = nullptr;
};

template <class T>
constexpr Format kInteger{nullptr, 0, 0, sizeof(T), read_integer<T>};
constexpr Format kFloat{read_number<float>, 24, 127, 4};
constexpr Format kDouble{read_number<double>, 53, 1023, 8};

// In the order of kernels::Element.
constexpr Format kFormats[] = {kInteger<std::uint8_t>,
                               kInteger<std::int8_t>,
                               kInteger<std::uint16_t>,
                               kInteger<std::int16_t>,
                               kInteger<std::uint32_t>,
                               kInteger<std::int32_t>,
                               kInteger<std::uint64_t>,
                               kInteger<std::int64_t>,
                               {read_number<kernels::Half>, 11, 15, 2},
                               {read_number<kernels::Bfloat16>, 8, 127, 2},
                               kFloat,
                               kDouble,
                               {read_number<std::complex<float>>, 24, 127, 8},
                               {read_number<std::complex<double>>, 53, 1023, 16},
                               kInteger<std::int16_t>,
                               kInteger<std::int32_t>,
                               kInteger<std::int64_t>,
                               kFloat,
                               kDouble,
                               kFloat,
                               kDouble};
static_assert(std::size(kFormats) == index_of(kernels::Element::f64_f64) + 1);

double magnitude_of(Number value, Operator op) {
  if (op == Operator::sum) return std::abs(value.real()) + std::abs(value.imag());
  if (op == Operator::prod) return value == 0.0 ? 0 : std::abs(std::log2(std::abs(value)));
  return std::isnan(value.real()) ? NAN : 0;
}

// How far apart two orders can come out. Infinite where one of them may overflow or underflow, and
// where an input is NaN, of which the standard says nothing.
double widest_gap(const Format& format, Operator op, int ranks, Number expected, double magnitude) {
  // Each of the N - 1 steps is off by a unit roundoff at most, and a complex product by under four.
  const double roundoff = std::ldexp(op == Operator::prod ? 4.0 : 1.0, -format.digits);
  const double steps = (ranks - 1) * roundoff;
  if (std::isnan(magnitude)) return INFINITY;
  if (op != Operator::sum && op != Operator::prod) return 0;
  if (steps >= 0.25) return INFINITY;
  const double relative = 2 * steps / (1 - 2 * steps);
  if (op == Operator::sum) {
    return magnitude < std::ldexp(1.0, format.max_exponent) ? relative * magnitude : INFINITY;
  }
  return magnitude < format.max_exponent - 2 ? relative * std::abs(expected) : INFINITY;
}

// From this offset on, and without the padding.
bool same_bytes(const plan::Layout& layout, const std::byte* got, const std::byte* expected,
                std::int64_t from) {
  for (const plan::Run& run : layout.runs()) {
    for (std::int64_t piece = 0; piece < run.repeats; ++piece) {
      const std::int64_t begin = run.offset + piece * run.stride;
      const std::int64_t end = begin + run.bytes;
      const std::int64_t first = std::clamp(from, begin, end);
      if (!std::equal(got + first, got + end, expected + first)) return false;
    }
  }
  return true;
}

std::string text_of(const Format& format, const std::byte* element) {
  if (format.number == nullptr) return format.integer_text(element);
  const Number value = format.number(element);
  return value.imag() == 0 ? fmt::to_string(value.real())
                           : fmt::format("{}{:+}i", value.real(), value.imag());
}

}  // namespace

std::vector<double> Tolerance::magnitudes(const std::byte* input, std::int64_t count) const {
  const Format& format = kFormats[index_of(reduction.element)];
  if (format.number == nullptr) return {};
  std::vector<double> all(count);
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    all[i] = magnitude_of(format.number(input + i * layout.extent()), reduction.op);
  }
  return all;
}

std::optional<std::string> Tolerance::first_difference(
    const std::byte* got, const std::byte* expected, std::int64_t count,
    std::span<const double> summed_magnitudes) const {
  const Format& format = kFormats[index_of(reduction.element)];
  const auto value_bytes = static_cast<std::int64_t>(format.bytes);
  for (std::int64_t i = 0; i < count; ++i, got += layout.extent(), expected += layout.extent()) {
    double allowed = 0;
    bool same_value = false;
    if (format.number == nullptr) {
      same_value = std::equal(got, got + value_bytes, expected);
    } else {
      const Number ours = format.number(got);
      const Number theirs = format.number(expected);
      allowed = widest_gap(format, reduction.op, ranks, theirs, summed_magnitudes[i]);
      if (std::isinf(allowed)) continue;
      same_value = ours == theirs || std::abs(ours - theirs) <= allowed;
    }
    if (!same_value) {
      return fmt::format("element {} of the result is {}, but {} on host copies{}", i,
                         text_of(format, got), text_of(format, expected),
                         allowed > 0 ? fmt::format("; rounding explains {:.3g}", allowed) : "");
    }
    if (!same_bytes(layout, got, expected, value_bytes)) {
      return fmt::format("element {} of the result has another index than on host copies", i);
    }
  }
  return std::nullopt;
}

}  // namespace pmpiaccel::runtime
