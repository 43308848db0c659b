#include "runtime/testimony.h"

#include <fmt/format.h>

#include "base/error.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::runtime {
namespace {

// In the order of kernels::Operator.
constexpr const char* kOperatorNames[] = {"MPI_SUM",  "MPI_PROD", "MPI_MIN",    "MPI_MAX",
                                          "MPI_BAND", "MPI_BOR",  "MPI_BXOR",   "MPI_LAND",
                                          "MPI_LOR",  "MPI_LXOR", "MPI_MINLOC", "MPI_MAXLOC"};

Testimony::Name name_from(std::string_view text) {
  Testimony::Name name{};
  text.copy(name.data(), name.size() - 1);
  return name;
}

void require_same(const Testimony& own, const Testimony& peer, int rank) {
  const auto refuse = [rank](const char* what, const auto& theirs, const auto& ours) {
    throw Error(
        fmt::format("the ranks disagree on the {}: rank {} of the communicator has {}, and "
                    "this one has {}",
                    what, rank, theirs, ours));
  };
  if (peer.call != own.call) refuse("call", peer.call.data(), own.call.data());
  if (peer.op != own.op) refuse("operation", peer.op.data(), own.op.data());
  if (peer.root != own.root) refuse("root", peer.root, own.root);
  const bool reduces = own.op[0] != '\0';
  if (reduces && peer.type.kind != own.type.kind)
    refuse("datatype", peer.type.name.data(), own.type.name.data());
  if (peer.bytes != own.bytes) refuse("count, in bytes", peer.bytes, own.bytes);
}

}  // namespace

Testimony::Type type_of(const Examined& side) {
  const Shape& shape = side.shape();
  if (shape.predefined == nullptr) return {name_from("a derived type"), 0};
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  exec::check_mpi(PMPI_Type_get_name(shape.predefined->handle, name.data(), &length));
  return {name_from(name.data()), 1 + static_cast<int>(shape.predefined->element)};
}

Testimony testify(Datatypes& datatypes, const Description& call, const Buffers& buffers,
                  const Team& team) {
  Testimony own{.call = name_from(call.invocation.name),
                .root = team.inter ? 0 : call.root,
                .type = type_of(buffers.send),
                .overrun = find_overrun(datatypes, buffers)};
  // Between two groups, a rank of the root's may have no arguments at all.
  if (!call.op || (team.inter && call.flow != Flow::among_all)) return own;
  const auto op = datatypes.predefined().operator_of(*call.op);
  own.op = name_from(op ? kOperatorNames[index_of(*op)] : "an operation of the program's");
  own.bytes = buffers.send.bytes();
  return own;
}

void require_agreement(const Testimony& own, std::span<const Testimony> peers,
                       const plan::Buffer* received) {
  own.overrun.throw_if_any();
  std::uint64_t balance = 0;
  for (int rank = 0; rank < std::ssize(peers); ++rank) {
    const Testimony& peer = peers[rank];
    if (peer.overrun.bytes != 0) {
      throw Error(fmt::format("on rank {} of the communicator, the {}", rank, peer.overrun.text()));
    }
    require_same(own, peer, rank);
    balance += peer.balance;
  }
  if (balance == 0) return;
  for (int rank = 0; rank < std::ssize(peers); ++rank) {
    if (peers[rank].block_bytes == received->bytes(rank)) continue;
    throw Error(
        fmt::format("the ranks disagree on the count: rank {} of the communicator sends {} "
                    "bytes, and this one expects {}",
                    rank, peers[rank].block_bytes, received->bytes(rank)));
  }
  throw Error("the ranks disagree on the count: another expects more or less than it is sent");
}

}  // namespace pmpiaccel::runtime
