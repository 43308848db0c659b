// What the launcher's variables say of the job, also before MPI_Init. Empty where they don't.
#pragma once

#include <optional>

namespace pmpiaccel::launcher {

std::optional<int> rank();
std::optional<int> ranks();
// Among the ranks of its node.
std::optional<int> local_rank();
bool has_several_nodes();

// For what all ranks would say alike.
inline bool is_first_rank() { return rank().value_or(0) == 0; }

}  // namespace pmpiaccel::launcher
