#include "exec/host_reduce.h"

#include <algorithm>
#include <cstring>

#include "kernels/arithmetic.h"

namespace pmpiaccel::exec {
namespace {

template <class T, kernels::Operator Op>
void reduce_elements(std::byte* __restrict total, const std::byte* __restrict operand,
                     std::size_t bytes) {
  for (std::size_t i = 0; i < bytes / sizeof(T); ++i) {
    T left;
    T right;
    std::memcpy(&left, total + i * sizeof(T), sizeof(T));
    std::memcpy(&right, operand + i * sizeof(T), sizeof(T));
    left = kernels::apply<Op>(left, right);
    std::memcpy(total + i * sizeof(T), &left, sizeof(T));
  }
}

}  // namespace

void reduce_into(std::byte* total, const std::byte* operand, std::size_t bytes,
                 kernels::Reduction reduction) {
  kernels::visit(reduction, [&]<class T, kernels::Operator Op>() {
    reduce_elements<T, Op>(total, operand, bytes);
  });
}

void reduce_into_all(std::span<std::byte* const> buffers, std::size_t bytes,
                     kernels::Reduction reduction) {
  // In pieces that stay in the first-level cache from the first read to the last write.
  constexpr std::size_t kPiece = 8 << 10;
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    const std::size_t piece = std::min(kPiece, bytes - done);
    std::byte* total = buffers[0] + done;
    for (std::byte* other : buffers.subspan(1)) reduce_into(total, other + done, piece, reduction);
    for (std::byte* other : buffers.subspan(1)) std::memcpy(other + done, total, piece);
  }
}

}  // namespace pmpiaccel::exec
