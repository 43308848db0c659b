// Which bytes of its buffers a call uses on this rank, and where they are.
#pragma once

#include "runtime/datatypes.h"
#include "runtime/description.h"
#include "runtime/teams.h"

namespace pmpiaccel::runtime {

struct Whereabouts {
  std::uintptr_t address = 0;
  gpu::Location location;
};

// One of the application's buffers, for an operation.
struct BufferArgument {
  Whereabouts whereabouts() const {
    return {reinterpret_cast<std::uintptr_t>(address), location.value_or(gpu::Location{})};
  }

  const void* address = nullptr;
  Shape shape{};
  std::vector<plan::Block> blocks;
  std::optional<gpu::Location> location;  // empty if no byte of it is used
  // Where each block has a type of its own: one element that has them all, and where they are.
  std::shared_ptr<const plan::Layout> layout;
  std::vector<gpu::Location> device_parts;
};

// A side of a call, as far as this rank's part in it goes. Making one allocates nothing.
class Examined {
 public:
  // Takes no part.
  Examined() = default;
  // `peers` has a block each, where the side has several; it may hold MPI_PROC_NULL.
  Examined(Datatypes& datatypes, const Side& side, const Team* team, int blocks,
           std::span<const int> peers, MPI_Comm comm);

  // False for what the MPI refuses before it touches a buffer.
  bool valid() const { return valid_; }
  bool used() const { return side_.form != Side::Form::unused; }
  const Side& side() const { return side_; }
  const Shape& shape() const { return shape_; }
  MPI_Count bytes() const { return bytes_; }
  MPI_Count largest_block() const { return largest_; }
  Whereabouts whereabouts() const {
    return {reinterpret_cast<std::uintptr_t>(side_.buffer), location_};
  }
  bool on_device() const { return location_.on_device(); }
  bool on_host() const { return bytes_ > 0 && !on_device(); }

  plan::Block block(int index) const;
  // With all its blocks, or with these.
  BufferArgument argument(Datatypes& datatypes) const;
  BufferArgument argument(std::vector<plan::Block> blocks) const;

 private:
  void examine_blocks(Datatypes& datatypes, MPI_Comm comm);
  void examine_typed_blocks(Datatypes& datatypes, MPI_Comm comm);
  bool is_usable(MPI_Aint first) const;
  const void* typed_block(int index) const;

  Side side_;
  std::span<const int> peers_;
  int blocks_ = 0;
  bool valid_ = true;
  Shape shape_{.type = MPI_DATATYPE_NULL};
  MPI_Count bytes_ = 0;
  MPI_Count largest_ = 0;
  gpu::Location location_;
};

// Both sides of a call. `team` may be null for a local one.
struct Buffers {
  Buffers(Datatypes& datatypes, const Description& call, const Team* team);

  bool valid() const { return suits_communicator && send.valid() && recv.valid(); }
  bool on_device() const { return send.on_device() || recv.on_device(); }
  bool has_bytes() const { return send.bytes() > 0 || recv.bytes() > 0; }

  // What is read; in place, that is in the receive buffer.
  Examined send;
  Examined recv;
  bool in_place = false;
  // In place, the rank's own block is where it belongs already, and only that is sent.
  bool own_block_stays = false;
  int own_block = 0;
  bool suits_communicator = true;
};

}  // namespace pmpiaccel::runtime
