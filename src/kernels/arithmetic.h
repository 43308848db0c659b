// The arithmetic of every reduction, for the GPU and the CPU alike. Both are compiled without fused
// multiply-adds, so they give the same bits.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/reduction.h"

namespace pmpiaccel::kernels {

template <class T>
struct Complex {
  T real;
  T imaginary;
};

template <class Value, class Index>
struct Located {
  Value value;
  Index index;
};

// The 16-bit formats are computed as float and rounded after each step.
struct Half {
  std::uint16_t bits;

  PMPIACCEL_ANYWHERE static Half from(float value) {
    return {__half_raw(__float2half_rn(value)).x};
  }
  PMPIACCEL_ANYWHERE float widened() const { return __half2float(__half_raw{bits}); }
};

struct Bfloat16 {
  std::uint16_t bits;

  PMPIACCEL_ANYWHERE static Bfloat16 from(float value) {
    return {__nv_bfloat16_raw(__float2bfloat16_rn(value)).x};
  }
  PMPIACCEL_ANYWHERE float widened() const { return __bfloat162float(__nv_bfloat16_raw{bits}); }
};

template <class T>
concept Narrow = requires(T value) { value.widened(); };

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
  requires std::is_arithmetic_v<T>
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

template <Operator Op, Narrow T>
PMPIACCEL_ANYWHERE T apply(T a, T b) {
  return T::from(apply<Op>(a.widened(), b.widened()));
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

// Of equal values, the lower index wins.
template <Operator Op, class Value, class Index>
PMPIACCEL_ANYWHERE Located<Value, Index> apply(const Located<Value, Index>& a,
                                               const Located<Value, Index>& b) {
  const bool keeps_a =
      a.value == b.value ? a.index < b.index : keeps < Op == Operator::maxloc > (a.value, b.value);
  return {keeps_a ? a.value : b.value, keeps_a ? a.index : b.index};
}

template <class T, Operator... Ops, class Visitor>
PMPIACCEL_ANYWHERE bool visit_among(Operator op, Visitor& visitor) {
  return ((op == Ops && (visitor.template operator()<T, Ops>(), true)) || ...);
}

template <class T, class Visitor>
PMPIACCEL_ANYWHERE bool visit_real(Operator op, Visitor& visitor) {
  using enum Operator;
  return visit_among<T, sum, prod, min, max>(op, visitor);
}

// Only an ordering can tell signed from unsigned, so the other operators share their code.
template <class Unsigned, class Visitor>
PMPIACCEL_ANYWHERE bool visit_integer(bool is_signed, Operator op, Visitor& visitor) {
  using enum Operator;
  return (is_signed && visit_among<std::make_signed_t<Unsigned>, min, max>(op, visitor)) ||
         visit_among<Unsigned, sum, prod, min, max, band, bor, bxor, land, lor, lxor>(op, visitor);
}

template <class T, class Visitor>
PMPIACCEL_ANYWHERE bool visit_complex(Operator op, Visitor& visitor) {
  return visit_among<Complex<T>, Operator::sum, Operator::prod>(op, visitor);
}

template <class Value, class Index, class Visitor>
PMPIACCEL_ANYWHERE bool visit_located(Operator op, Visitor& visitor) {
  return visit_among<Located<Value, Index>, Operator::minloc, Operator::maxloc>(op, visitor);
}

// Calls `visitor.operator()<T, Op>()` for the reduction. Returns false if the pair has no meaning.
template <class Visitor>
PMPIACCEL_ANYWHERE bool visit(Reduction reduction, Visitor visitor) {
  using enum Element;
  const Element element = reduction.element;
  const Operator op = reduction.op;
  // clang-format off
  switch (element) {
    case u8: case i8: return visit_integer<std::uint8_t>(element == i8, op, visitor);
    case u16: case i16: return visit_integer<std::uint16_t>(element == i16, op, visitor);
    case u32: case i32: return visit_integer<std::uint32_t>(element == i32, op, visitor);
    case u64: case i64: return visit_integer<std::uint64_t>(element == i64, op, visitor);
    case f16: return visit_real<Half>(op, visitor);
    case bf16: return visit_real<Bfloat16>(op, visitor);
    case f32: return visit_real<float>(op, visitor);
    case f64: return visit_real<double>(op, visitor);
    case c32: return visit_complex<float>(op, visitor);
    case c64: return visit_complex<double>(op, visitor);
    case i16_i32: return visit_located<std::int16_t, std::int32_t>(op, visitor);
    case i32_i32: return visit_located<std::int32_t, std::int32_t>(op, visitor);
    case i64_i32: return visit_located<std::int64_t, std::int32_t>(op, visitor);
    case f32_i32: return visit_located<float, std::int32_t>(op, visitor);
    case f64_i32: return visit_located<double, std::int32_t>(op, visitor);
    case f32_f32: return visit_located<float, float>(op, visitor);
    case f64_f64: return visit_located<double, double>(op, visitor);
  }
  // clang-format on
  return false;
}

}  // namespace pmpiaccel::kernels
