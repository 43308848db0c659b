// Names the reductions that the library does itself. arithmetic.h has what they do.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define PMPIACCEL_ANYWHERE __host__ __device__ __forceinline__
#else
#define PMPIACCEL_ANYWHERE inline
#endif

namespace pmpiaccel::kernels {

// clang-format off
enum class Element : std::uint8_t {
  u8, i8, u16, i16, u32, i32, u64, i64,
  f16, bf16, f32, f64,
  c32, c64,
  // A value and its index, laid out as a C struct.
  i16_i32, i32_i32, i64_i32, f32_i32, f64_i32, f32_f32, f64_f64
};

enum class Operator : std::uint8_t {
  sum, prod, min, max, band, bor, bxor, land, lor, lxor, minloc, maxloc
};
// clang-format on

struct Reduction {
  Element element;
  Operator op;
};

// Bit i is set if byte i of every 16 is padding, which must not be written.
PMPIACCEL_ANYWHERE constexpr unsigned padding_of(Element element) {
  if (element == Element::i64_i32 || element == Element::f64_i32) return 0xF000;
  return element == Element::i16_i32 ? 0x0C0C : 0;
}

}  // namespace pmpiaccel::kernels
