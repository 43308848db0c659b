#include "kernels/reduction.h"

#include <cmath>
#include <limits>

#include "kernels/ring_args.h"
#include "property.h"

namespace pmpiaccel::kernels {

Test(reduction, min_and_max_give_the_same_bits_in_either_order) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double values[] = {-kInfinity, -1, -0.0, 0.0, 1, kInfinity};
  const auto same = [](double a, double b) { return a == b && std::signbit(a) == std::signbit(b); };
  for (const double& low : values) {
    for (const double* high = &low; high != std::end(values); ++high) {
      cr_assert(same(apply<Operator::min>(low, *high), low) &&
                same(apply<Operator::min>(*high, low), low));
      cr_assert(same(apply<Operator::max>(low, *high), *high) &&
                same(apply<Operator::max>(*high, low), *high));
    }
    const double nan = std::nan("");
    cr_assert(same(apply<Operator::min>(low, nan), low) &&
              same(apply<Operator::min>(nan, low), low));
    cr_assert(same(apply<Operator::max>(low, nan), low) &&
              same(apply<Operator::max>(nan, low), low));
  }
}

Test(ring_shape, covers_the_message_within_the_workspace_and_the_stamps) {
  check_property([] {
    const auto bytes = between<std::uint64_t>(1, std::uint64_t{1} << between(1, 40));
    const auto ranks = between(1U, 64U);
    const auto max_blocks = between(1U, kMaxBlocks);
    const RingShape shape = ring_shape(bytes, ranks, max_blocks);
    RC_ASSERT(shape.blocks >= 1U && shape.blocks <= max_blocks);
    RC_ASSERT(shape.slice_bytes <= kSlotBytes && shape.slice_bytes % kPackBytes == 0U);
    // A rank fills a chunk's slots before it reads any, and then needs one more to pass a slice on.
    RC_ASSERT(shape.slices_per_chunk < kSlotsPerBlock);
    const std::uint64_t slices = shape.rounds * shape.blocks * ranks * shape.slices_per_chunk;
    RC_ASSERT(slices * shape.slice_bytes >= bytes);
    RC_ASSERT(slices * shape.slice_bytes < bytes + slices * 128);
    RC_ASSERT(std::max<Stamp>(slices_sent(shape, ranks), kSlotsPerBlock) <
              stamps_needed(bytes, ranks));
  });
}

}  // namespace pmpiaccel::kernels
