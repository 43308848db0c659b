// The predefined types and operations whose arithmetic the library has.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "base/hash.h"
#include "kernels/reduction.h"
#include "plan/layout.h"

namespace pmpiaccel::runtime {

// One bit for each kernels::Operator.
using OperatorSet = std::uint16_t;

struct PredefinedType {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  kernels::Element element{};
  OperatorSet operators = 0;  // that the standard allows
  OperatorSet mistaken = 0;   // that this MPI gets wrong or lacks
  OperatorSet rounding = 0;   // whose result depends on the order of the operands
  plan::Layout layout;
};

struct Reducer {
  // For the MPI to use: the application's, or ours where the MPI's own is wrong.
  MPI_Op op;
  bool known = false;  // the kernels have it, as `reduction`
  bool rounds = false;
  kernels::Reduction reduction{};
};

class Predefined {
 public:
  Predefined();

  // Null for any other handle, valid or not.
  const PredefinedType* find(MPI_Datatype type) const {
    for (std::size_t slot = slot_of(type);; slot = (slot + 1) % types_.size()) {
      if (types_[slot].handle == MPI_DATATYPE_NULL) return nullptr;
      if (types_[slot].handle == type) return &types_[slot];
    }
  }

  Reducer reducer(const PredefinedType* type, MPI_Op op) const {
    const std::optional<kernels::Operator> ours = operator_of(op);
    if (type == nullptr || !ours) return {op};
    const auto i = static_cast<std::size_t>(*ours);
    const auto is_in = [i](OperatorSet set) { return (set >> i & 1) != 0; };
    return {is_in(type->mistaken) ? corrected_[i] : op,
            is_in(type->operators),
            is_in(type->rounding),
            {type->element, *ours}};
  }

  std::optional<kernels::Operator> operator_of(MPI_Op op) const {
    const auto* found = std::ranges::find(operators_, op);
    if (found == operators_.end()) return std::nullopt;
    return static_cast<kernels::Operator>(found - operators_.begin());
  }

  // Has `reducer` replace the operations that the MPI gets wrong or lacks.
  void correct_mistakes();
  void free_corrections();

 private:
  static constexpr std::size_t kOperators = 12;

  static std::size_t slot_of(MPI_Datatype type) { return slot_of_handle<8>(type); }

  void add(MPI_Datatype handle, kernels::Element element, OperatorSet operators);

  std::array<PredefinedType, 256> types_;
  std::array<MPI_Op, kOperators> operators_;  // in the order of kernels::Operator
  std::array<MPI_Op, kOperators> corrected_{};
};

}  // namespace pmpiaccel::runtime
