// The arithmetic of every reduction that the library does itself, for the GPU and the CPU alike.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define PMPIACCEL_ANYWHERE __host__ __device__ __forceinline__
#else
#define PMPIACCEL_ANYWHERE inline
#endif

namespace pmpiaccel::kernels {

enum class Element : std::uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, c32, c64 };

enum class Operator : std::uint8_t { sum, prod, min, max, band, bor, bxor, land, lor, lxor };

struct Reduction {
  Element element;
  Operator op;
};

template <class T>
struct Complex {
  T real;
  T imaginary;
};

// Integers wrap: they are computed as unsigned, and wide enough to escape promotion to int.
template <class T>
PMPIACCEL_ANYWHERE auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(+value);
  } else {
    return value;
  }
}

// Whether min (or max, with `Greatest`) keeps `a`. A number beats a NaN, and -0 is below +0, so
// the order of the operands doesn't matter.
template <bool Greatest, class T>
PMPIACCEL_ANYWHERE bool keeps(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    if (a == b) return (__builtin_bit_cast(Bits, a) < 0) != Greatest;
    if (b != b) return true;  // NOLINT(misc-redundant-expression)
  }
  return Greatest ? a > b : a < b;
}

template <Operator Op, class T>
PMPIACCEL_ANYWHERE T apply(T a, T b) {
  if constexpr (Op == Operator::sum) return static_cast<T>(wrapping(a) + wrapping(b));
  if constexpr (Op == Operator::prod) return static_cast<T>(wrapping(a) * wrapping(b));
  if constexpr (Op == Operator::min) return keeps<false>(a, b) ? a : b;
  if constexpr (Op == Operator::max) return keeps<true>(a, b) ? a : b;
  if constexpr (Op == Operator::band) return a & b;
  if constexpr (Op == Operator::bor) return a | b;
  if constexpr (Op == Operator::bxor) return a ^ b;
  if constexpr (Op == Operator::land) return a != 0 && b != 0;
  if constexpr (Op == Operator::lor) return a != 0 || b != 0;
  if constexpr (Op == Operator::lxor) return (a != 0) != (b != 0);
}

template <Operator Op, class T>
PMPIACCEL_ANYWHERE Complex<T> apply(Complex<T> a, Complex<T> b) {
  if constexpr (Op == Operator::sum) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  } else {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
}

template <class T, Operator Op, class Visitor>
PMPIACCEL_ANYWHERE bool visit_pair(Visitor& visitor) {
  constexpr bool kOrders = Op == Operator::min || Op == Operator::max;
  constexpr bool kDefined = Op == Operator::sum || Op == Operator::prod || std::is_integral_v<T> ||
                            (kOrders && std::is_floating_point_v<T>);
  if constexpr (std::is_integral_v<T> && !kOrders) {
    // Only an ordering can tell signed from unsigned, so the rest share their code.
    visitor.template operator()<std::make_unsigned_t<T>, Op>();
  } else if constexpr (kDefined) {
    visitor.template operator()<T, Op>();
  }
  return kDefined;
}

template <class T, class Visitor>
PMPIACCEL_ANYWHERE bool visit_operator(Operator op, Visitor& visitor) {
  // clang-format off
  switch (op) {
    case Operator::sum: return visit_pair<T, Operator::sum>(visitor);
    case Operator::prod: return visit_pair<T, Operator::prod>(visitor);
    case Operator::min: return visit_pair<T, Operator::min>(visitor);
    case Operator::max: return visit_pair<T, Operator::max>(visitor);
    case Operator::band: return visit_pair<T, Operator::band>(visitor);
    case Operator::bor: return visit_pair<T, Operator::bor>(visitor);
    case Operator::bxor: return visit_pair<T, Operator::bxor>(visitor);
    case Operator::land: return visit_pair<T, Operator::land>(visitor);
    case Operator::lor: return visit_pair<T, Operator::lor>(visitor);
    case Operator::lxor: return visit_pair<T, Operator::lxor>(visitor);
  }
  // clang-format on
  return false;
}

// Calls `visitor.operator()<T, Op>()` for the reduction. Returns false if the pair has no meaning.
template <class Visitor>
PMPIACCEL_ANYWHERE bool visit(Reduction reduction, Visitor visitor) {
  // clang-format off
  switch (reduction.element) {
    case Element::i8: return visit_operator<std::int8_t>(reduction.op, visitor);
    case Element::u8: return visit_operator<std::uint8_t>(reduction.op, visitor);
    case Element::i16: return visit_operator<std::int16_t>(reduction.op, visitor);
    case Element::u16: return visit_operator<std::uint16_t>(reduction.op, visitor);
    case Element::i32: return visit_operator<std::int32_t>(reduction.op, visitor);
    case Element::u32: return visit_operator<std::uint32_t>(reduction.op, visitor);
    case Element::i64: return visit_operator<std::int64_t>(reduction.op, visitor);
    case Element::u64: return visit_operator<std::uint64_t>(reduction.op, visitor);
    case Element::f32: return visit_operator<float>(reduction.op, visitor);
    case Element::f64: return visit_operator<double>(reduction.op, visitor);
    case Element::c32: return visit_operator<Complex<float>>(reduction.op, visitor);
    case Element::c64: return visit_operator<Complex<double>>(reduction.op, visitor);
  }
  // clang-format on
  return false;
}

}  // namespace pmpiaccel::kernels
