// Whether a call's device buffers lie within their allocations.
#pragma once

#include "runtime/buffers.h"

namespace pmpiaccel::runtime {

// Plain data, so that it can be sent.
struct Overrun {
  std::int64_t bytes = 0;  // past the allocation's end; negative if before its start; else 0
  std::int64_t allocation_bytes = 0;
  bool in_send_buffer = false;

  std::string text() const;
  void throw_if_any() const;
};

Overrun find_overrun(Datatypes& datatypes, const Buffers& buffers);

}  // namespace pmpiaccel::runtime
