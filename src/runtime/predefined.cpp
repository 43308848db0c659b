#include "runtime/predefined.h"

#include <utility>

#include "base/names.h"
#include "exec/host_reduce.h"
#include "exec/mpi_error.h"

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

// The members of each family are listed by doubling size.
struct Family {
  std::array<Element, 4> elements;
  int smallest;
  int largest;
};
constexpr Family kSigned{{Element::i8, Element::i16, Element::i32, Element::i64}, 1, 8};
constexpr Family kUnsigned{{Element::u8, Element::u16, Element::u32, Element::u64}, 1, 8};
constexpr Family kReal{{Element::f32, Element::f64}, 4, 8};
constexpr Family kComplex{{Element::c32, Element::c64}, 8, 16};

// An MPI gives its user functions no state.
const Predefined* corrector = nullptr;

template <kernels::Operator Op>
void corrected_function(void* in, void* inout, MPI_Count* count, MPI_Datatype* handle) {
  const PredefinedType& type = *corrector->find(*handle);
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

Predefined::Predefined()
    : operators_{MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                 MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR} {
  corrected_.fill(MPI_OP_NULL);
  const auto add_all = [this](const Family& family, OperatorSet operators,
                              std::initializer_list<MPI_Datatype> handles) {
    for (MPI_Datatype handle : handles) {
      int size = 0;
      if (handle != MPI_DATATYPE_NULL) check_mpi(PMPI_Type_size(handle, &size));
      if (size < family.smallest || size > family.largest) continue;
      std::size_t slot = slot_of(handle);
      while (types_[slot].handle != MPI_DATATYPE_NULL) slot = (slot + 1) % types_.size();
      const unsigned doublings = std::countr_zero(static_cast<unsigned>(size / family.smallest));
      types_[slot] = {handle, family.elements[doublings], operators, 0, plan::Layout(size)};
    }
  };
  constexpr OperatorSet kAll = kArithmetic | kBitwise | kLogical;
  add_all(kSigned, kAll,
          {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
           MPI_INT32_T, MPI_INT64_T});
  add_all(kUnsigned, kAll,
          {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
           MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T});
  // Not in the standard, but every MPI takes it.
  add_all(std::is_signed_v<char> ? kSigned : kUnsigned, kAll, {MPI_CHAR});
  add_all(kSigned, kArithmetic | kBitwise,
          {MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4,
           MPI_INTEGER8});
  add_all(kUnsigned, kBitwise, {MPI_BYTE});
  add_all(kUnsigned, kLogical, {MPI_C_BOOL, MPI_CXX_BOOL});
  add_all(kReal, kArithmetic,
          {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8});
  add_all(kComplex, kAlgebraic,
          {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
           MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16});
}

void Predefined::correct_mistakes() {
  if (std::exchange(corrector, this) != nullptr) return;
  check_mpi(PMPI_Op_create_c(corrected_function<min>, 1, &corrected_[index_of(min)]));
  check_mpi(PMPI_Op_create_c(corrected_function<max>, 1, &corrected_[index_of(max)]));
  for (PredefinedType& type : types_) {
    const bool ordered_integer =
        (type.operators & kArithmetic) == kArithmetic && (type.operators & kBitwise) == kBitwise;
    for (const kernels::Operator op : {min, max}) {
      if (ordered_integer && !mpi_is_right(type, op, operators_[index_of(op)])) {
        type.mistaken |= set_of(op);
      }
    }
  }
}

void Predefined::free_corrections() {
  for (MPI_Op& op : corrected_) {
    if (op != MPI_OP_NULL) PMPI_Op_free(&op);
  }
}

}  // namespace pmpiaccel::runtime
