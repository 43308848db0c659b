#pragma once

#include <cstddef>
#include <span>

#include "kernels/reduction.h"

namespace pmpiaccel::exec {

// total[i] = total[i] op operand[i], with the kernels' arithmetic. Any alignment.
void reduce_into(std::byte* total, const std::byte* operand, std::size_t bytes,
                 kernels::Reduction reduction);

// Reduces the buffers in their order, and leaves the result in each.
void reduce_into_all(std::span<std::byte* const> buffers, std::size_t bytes,
                     kernels::Reduction reduction);

}  // namespace pmpiaccel::exec
