#include "runtime/buffers.h"

#include <algorithm>

#include "runtime/roles.h"

namespace pmpiaccel::runtime {
namespace {

using Form = Side::Form;

}  // namespace

Examined::Examined(Datatypes& datatypes, const Side& side, const Team* team, int blocks,
                   std::span<const int> peers, MPI_Comm comm)
    : side_(side), peers_(peers), blocks_(blocks) {
  if (team != nullptr) {
    if (side.form == Form::all_parts) side_.count = sum_of_parts(side, team->size);
    if (side.form == Form::own_part && side.counts) side_.count = side.counts[team->rank];
  }
  if (side.form == Form::placed || side.form == Form::typed) {
    valid_ = blocks == 0 || (side.counts && side.displacements);
  } else if (side.form != Form::each) {
    blocks_ = 1;
    if (!peers.empty() && std::ranges::count(peers, MPI_PROC_NULL) == std::ssize(peers))
      blocks_ = 0;
    peers_ = {};
  }
  if (!valid_ || side.form == Form::unused) return;
  if (side.form == Form::typed) {
    examine_typed_blocks(datatypes, comm);
  } else {
    examine_blocks(datatypes, comm);
  }
}

plan::Block Examined::block(int index) const {
  if (!peers_.empty() && peers_[index] == MPI_PROC_NULL) return {};
  if (side_.displacements) return {side_.displacements[index], side_.counts[index]};
  return {index * side_.count, side_.count};
}

// Staging would hide these from the MPI, which refuses them. From MPI_BOTTOM, the datatype or the
// displacements must hold addresses.
bool Examined::is_usable(MPI_Aint first) const {
  return side_.buffer != MPI_IN_PLACE &&
         (side_.buffer != nullptr || shape_.lower != 0 || (side_.displacements && first != 0));
}

void Examined::examine_blocks(Datatypes& datatypes, MPI_Comm comm) {
  shape_ = datatypes.shape(side_.type, comm);
  valid_ = shape_.valid();
  MPI_Count elements = 0;
  MPI_Count longest = 0;
  MPI_Aint first = 0;
  if (!side_.displacements && peers_.empty()) {
    longest = side_.count;
    elements = longest * blocks_;
    valid_ &= longest >= 0;
  } else {
    for (int index = blocks_ - 1; index >= 0; --index) {
      const auto [displacement, count] = block(index);
      valid_ &= count >= 0;
      if (count > 0) first = displacement;
      elements += count;
      longest = std::max<MPI_Count>(longest, count);
    }
  }
  if (!valid_ || elements * shape_.size == 0) return;
  valid_ = is_usable(first);
  if (!valid_) return;
  bytes_ = elements * shape_.size;
  largest_ = longest * shape_.size;
  location_ = datatypes.locate(side_.buffer, first, shape_);
}

// MPI_BOTTOM must stay what it is, so that each part of the datatype is looked up.
const void* Examined::typed_block(int index) const {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(side_.buffer) +
                                       block(index).displacement);
}

void Examined::examine_typed_blocks(Datatypes& datatypes, MPI_Comm comm) {
  valid_ = blocks_ == 0 || side_.types != nullptr;
  for (int index = 0; valid_ && index < blocks_; ++index) {
    const MPI_Count count = block(index).count;
    if (count == 0) continue;
    const Shape shape = datatypes.shape(side_.types[index], comm);
    valid_ = count > 0 && shape.valid() && side_.buffer != MPI_IN_PLACE;
    if (!valid_ || shape.size == 0) continue;
    bytes_ += count * shape.size;
    if (!on_device()) location_ = datatypes.locate(typed_block(index), 0, shape);
  }
}

BufferArgument Examined::argument(std::vector<plan::Block> blocks) const {
  BufferArgument found{side_.buffer, shape_, std::move(blocks)};
  if (bytes_ > 0 && std::ranges::any_of(found.blocks, &plan::Block::count))
    found.location = location_;
  return found;
}

BufferArgument Examined::argument(Datatypes& datatypes) const {
  if (side_.form != Form::typed || bytes_ == 0) {
    std::vector<plan::Block> blocks(side_.form != Form::typed ? blocks_ : 0);
    for (int index = 0; index < std::ssize(blocks); ++index) blocks[index] = block(index);
    return argument(std::move(blocks));
  }
  BufferArgument found = argument({{0, 1}});
  auto layout = std::make_shared<plan::Layout>();
  for (int index = 0; index < blocks_; ++index) {
    const auto [displacement, count] = block(index);
    if (count == 0) continue;
    const Shape shape = datatypes.shape(side_.types[index], MPI_COMM_SELF);
    if (shape.size == 0) continue;
    layout->append(*datatypes.layout(shape), displacement, count, shape.extent);
    std::ranges::copy(datatypes.device_parts(typed_block(index), 0, shape),
                      std::back_inserter(found.device_parts));
  }
  found.layout = std::move(layout);
  return found;
}

Buffers::Buffers(Datatypes& datatypes, const Description& call, const Team* team) {
  MPI_Comm comm = call.invocation.comm;
  if (team == nullptr) {
    recv = Examined(datatypes, call.recv, team, 1, {}, comm);
    send = Examined(datatypes, call.send, team, 1, {}, comm);
    return;
  }
  suits_communicator = suits(call, *team);
  if (!suits_communicator) return;
  const Roles roles = roles_in(call, *team);
  const Neighbours* near = call.flow == Flow::among_neighbours ? team->neighbours() : nullptr;
  const auto examine = [&](const Side& side, std::vector<int> Neighbours::* end) {
    if (near == nullptr) return Examined(datatypes, side, team, team->peers, {}, comm);
    const std::vector<int>& peers = near->*end;
    if (peers.empty()) return Examined();
    return Examined(datatypes, side, team, static_cast<int>(peers.size()), peers, comm);
  };
  if (roles.receives) recv = examine(call.recv, &Neighbours::sources);
  if (!roles.sends) return;
  in_place = works_in_place(call, *team);
  if (!in_place) {
    send = examine(call.send, &Neighbours::targets);
  } else if (call.send.form == Form::all_parts) {
    Side whole = call.send;
    whole.buffer = call.recv.buffer;
    send = examine(whole, &Neighbours::targets);
  } else {
    send = recv;
    own_block = team->rank;
    own_block_stays = call.send.form == Form::one && call.recv.form != Form::one;
  }
}

}  // namespace pmpiaccel::runtime
