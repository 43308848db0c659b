// Whether a call's device buffers lie within their allocations.
#pragma once

#include "runtime/buffers.h"

namespace pmpiaccel::runtime {

// Plain data, so that it can be sent.
struct Overrun {
  std::int64_t bytes = 0;  // from the end of the allocation to that of the data; 0 if they fit
  std::int64_t allocation_bytes = 0;
  bool in_send_buffer = false;

  std::string text() const;
};

Overrun find_overrun(Datatypes& datatypes, const Buffers& buffers);

}  // namespace pmpiaccel::runtime
