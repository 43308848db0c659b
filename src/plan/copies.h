// Steps that copy between the application's buffers and memory that stands in for them.
#pragma once

#include "base/sizes.h"
#include "plan/schedule.h"

namespace pmpiaccel::plan {

constexpr std::int64_t kLine = 64;

constexpr std::int64_t parts(std::int64_t whole, std::int64_t part) {
  return (whole + part - 1) / part;
}

inline Role send_role(const Call& call) { return call.in_place ? Role::recv : Role::send; }

// Returns where the new area starts.
Place reserve_staging(Schedule& schedule, std::int64_t bytes);

struct StandIn {
  const Layout& layout;
  std::int64_t count;
  Place original;
  Place substitute;
  bool packed;  // without the gaps; otherwise laid out like the original
};

// Into the original on the inbound queue, and out of it on the others. Touches only the bytes that
// the layout describes: the gaps may belong to another request.
void copy(Schedule& schedule, Queue queue, const StandIn& stand_in);

// Waits for all of a queue's work.
void finish(Schedule& schedule, Queue queue);

// Of a reduction's elements `held`, which are at `origin`, copies those that this rank keeps.
void copy_kept(Schedule& schedule, Queue queue, const Call& call, Block held, Place origin);

// An exchange's blocks as plain bytes: a buffer's own if it is dense, or else packed in staging.
struct PlainBlocks {
  struct Side {
    Place place;
    std::vector<Block> blocks;
    bool packed;
  };
  Side to;
  Side from;  // the same as `to` in place
};

// Packs what is sent.
PlainBlocks add_plain_blocks(Schedule& schedule, const Call& call);
void unpack_received(Schedule& schedule, const Call& call, const PlainBlocks& sides);

// A call's input and its result, in staging: a reduction's as they lie, and an exchange's packed.
struct HostCopies {
  PlainBlocks::Side input;
  PlainBlocks::Side result;
  std::size_t steps_for_input = 0;  // the rest are for the result
};
HostCopies add_host_copies(Schedule& schedule, const Call& call);

}  // namespace pmpiaccel::plan
