// How many elements one call sends from each rank to each other.
#pragma once

#include <cstddef>
#include <vector>

#include "tools/bench/options.h"

namespace bench {

// Calls `visit` with a zero of the element's C++ type.
template <typename Visitor>
auto with_type_of(Element element, Visitor visit) {
  if (element == Element::kFloat) return visit(0.0F);
  if (element == Element::kDouble) return visit(0.0);
  return visit(0);
}

// One side of a call. A reduction has one block; the other calls have one for each peer.
struct Blocks {
  std::vector<int> counts;
  std::vector<int> offsets;
  std::size_t bytes = 0;
};

// One rank's view of a call.
struct Shape {
  // Rounds `size` up to whole elements. Throws Stop for what MPI's int counts can't express.
  Shape(Call kind, Element type, std::size_t size, int own_rank, int all_ranks);

  Call call;
  Element element;
  int rank;
  int ranks;
  std::size_t element_bytes;
  std::size_t bytes;  // the size that is reported
  Blocks send;
  Blocks receive;
};

}  // namespace bench
