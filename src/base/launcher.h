// What the launcher's variables say of the job, also before MPI_Init. Empty where they don't.
#pragma once

#include <optional>
#include <string_view>

#include "base/function_ref.h"

namespace pmpiaccel::launcher {

std::optional<int> rank();
std::optional<int> ranks();
// Among the ranks of its node.
std::optional<int> local_rank();
bool has_several_nodes();

// Calls `say`, unless another rank of this node is saying the same. For the last words of a process
// that can't use MPI: it takes half a second.
void say_once_on_node(std::string_view text, FunctionRef<void()> say);

// For any other rank that has a cause to end the job. If the first has one too, this is time enough
// for it to say so, and for the launcher to end them all.
void let_first_rank_speak();

// For what all ranks would say alike.
inline bool is_first_rank() { return rank().value_or(0) == 0; }

}  // namespace pmpiaccel::launcher
