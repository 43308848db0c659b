#include "runtime/predefined.h"

#include <utility>

#include "base/names.h"
#include "exec/host_reduce.h"
#include "exec/mpi_error.h"
#include "exec/portable_mpi.h"
#include "runtime/flatten.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;
using kernels::Element;
using enum kernels::Operator;

template <class... Operators>
constexpr OperatorSet set_of(Operators... operators) {
  return ((1U << index_of(operators)) | ...);
}

constexpr OperatorSet kAlgebraic = set_of(sum, prod);
constexpr OperatorSet kArithmetic = kAlgebraic | set_of(min, max);
constexpr OperatorSet kBitwise = set_of(band, bor, bxor);
constexpr OperatorSet kLogical = set_of(land, lor, lxor);

constexpr OperatorSet kLocating = set_of(minloc, maxloc);

// Its members by size, since the sizes of C and Fortran types depend on the machine.
using Family = std::initializer_list<std::pair<int, Element>>;

// An MPI gives its user functions no state.
const Predefined* corrector = nullptr;

template <kernels::Operator Op>
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is the MPI's.
void corrected_function(void* in, void* inout, exec::UserCount* count, MPI_Datatype* handle) {
  const PredefinedType* known = corrector->find(*handle);
  if (known == nullptr) {
    int size = 0;
    PMPI_Type_size(*handle, &size);
    known = corrector->find(fortran_equivalent(*handle, size));
  }
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no other type is given this operation.
  const PredefinedType& type = *known;
  exec::reduce_into(static_cast<std::byte*>(inout), static_cast<const std::byte*>(in),
                    *count * type.layout.size(), {type.element, Op});
}

// All bits set against none tells signed from unsigned.
bool mpi_is_right(const PredefinedType& type, kernels::Operator ours, MPI_Op theirs) {
  alignas(8) std::array<std::byte, 8> ones{};
  ones.fill(std::byte{0xFF});
  alignas(8) std::array<std::byte, 8> expected{};
  alignas(8) std::array<std::byte, 8> got{};
  exec::reduce_into(expected.data(), ones.data(), type.layout.size(), {type.element, ours});
  check_mpi(PMPI_Reduce_local(ones.data(), got.data(), 1, type.handle, theirs));
  return got == expected;
}

}  // namespace

void Predefined::add(MPI_Datatype handle, Element element, OperatorSet operators) {
  std::size_t slot = slot_of(handle);
  while (types_[slot].handle != MPI_DATATYPE_NULL) slot = (slot + 1) % types_.size();
  const bool inexact = element >= Element::f16 && element <= Element::c64;
  types_[slot] = {handle,         element, operators, 0, inexact ? kAlgebraic : OperatorSet{},
                  flatten(handle)};
}

Predefined::Predefined()
    : operators_{MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,   MPI_BOR,
                 MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC} {
  using enum Element;
  corrected_.fill(MPI_OP_NULL);
  const auto add_all = [this](Family family, OperatorSet operators,
                              std::initializer_list<MPI_Datatype> handles) {
    for (MPI_Datatype handle : handles) {
      int size = 0;
      if (handle != MPI_DATATYPE_NULL) check_mpi(PMPI_Type_size(handle, &size));
      for (const auto& [member_size, element] : family) {
        if (member_size == size) add(handle, element, operators);
      }
    }
  };
  const Family signed_integers = {{1, i8}, {2, i16}, {4, i32}, {8, i64}};
  const Family unsigned_integers = {{1, u8}, {2, u16}, {4, u32}, {8, u64}};
  constexpr OperatorSet kAll = kArithmetic | kBitwise | kLogical;
  add_all(signed_integers, kAll,
          {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
           MPI_INT32_T, MPI_INT64_T});
  add_all(unsigned_integers, kAll,
          {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
           MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T});
  // Not in the standard, but every MPI takes it.
  add_all(std::is_signed_v<char> ? signed_integers : unsigned_integers, kAll, {MPI_CHAR});
  add_all(signed_integers, kArithmetic | kBitwise,
          {MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4,
           MPI_INTEGER8});
  add_all(unsigned_integers, kBitwise, {MPI_BYTE});
  add_all(unsigned_integers, kLogical, {MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL});
  add_all({{4, f32}, {8, f64}}, kArithmetic,
          {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8});
  add_all({{8, c32}, {16, c64}}, kAlgebraic,
          {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
           MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16});
  add_all({{6, i16_i32}, {8, i32_i32}, {12, i64_i32}}, kLocating,
          {MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT, MPI_2INTEGER});
  add_all({{8, f32_i32}, {12, f64_i32}}, kLocating, {MPI_FLOAT_INT, MPI_DOUBLE_INT});
  add_all({{8, f32_f32}, {16, f64_f64}}, kLocating, {MPI_2REAL, MPI_2DOUBLE_PRECISION});
#ifdef MPIX_C_FLOAT16
  add_all({{2, f16}}, kArithmetic, {MPIX_C_FLOAT16});
#endif
#ifdef MPIX_BFLOAT16
  add_all({{2, bf16}}, kArithmetic, {MPIX_BFLOAT16});
#endif
  // Wider than the GPU's arithmetic. They are here only because their sums round.
  add_all({{16, f64}, {32, f64}}, 0,
          {MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_REAL16,
           MPI_COMPLEX32});
}

void Predefined::correct_mistakes() {
  if (std::exchange(corrector, this) == nullptr) {
    check_mpi(exec::create_op(corrected_function<sum>, 1, &corrected_[index_of(sum)]));
    check_mpi(exec::create_op(corrected_function<prod>, 1, &corrected_[index_of(prod)]));
    check_mpi(exec::create_op(corrected_function<min>, 1, &corrected_[index_of(min)]));
    check_mpi(exec::create_op(corrected_function<max>, 1, &corrected_[index_of(max)]));
  }
  // Open MPI 5.0's MPI_Reduce_local crashes without it. What can't be tried isn't trusted.
  const bool can_try = exec::exists(MPI_COMM_SELF);
  for (PredefinedType& type : types_) {
    // These can't be tried: an MPI that lacks their arithmetic aborts.
    const bool is_half = type.element == Element::f16 || type.element == Element::bf16;
    type.mistaken = is_half ? kArithmetic : 0;
    const bool ordered_integer = type.element < Element::f16 && (type.operators & kArithmetic) != 0;
#ifdef OPEN_MPI
    // Its vector code saturates these. That depends on each node's CPU, so it isn't tried.
    if (ordered_integer && type.layout.size() <= 2) type.mistaken |= set_of(sum);
#endif
    for (const kernels::Operator op : {min, max}) {
      if (ordered_integer && !(can_try && mpi_is_right(type, op, operators_[index_of(op)]))) {
        type.mistaken |= set_of(op);
      }
    }
  }
}

void Predefined::free_corrections() {
  corrector = nullptr;
  for (MPI_Op& op : corrected_) {
    if (op != MPI_OP_NULL) PMPI_Op_free(&op);
  }
}

}  // namespace pmpiaccel::runtime
