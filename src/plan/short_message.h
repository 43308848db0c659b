// The copy back of a message that fills only the start of its receive buffer.
#pragma once

#include "plan/schedule.h"

namespace pmpiaccel::plan {

// The first `bytes` of a buffer of such elements, in the order that they are sent.
Schedule short_copy_back(const Layout& element, MpiCall::StandIn stand_in, std::int64_t bytes);

}  // namespace pmpiaccel::plan
