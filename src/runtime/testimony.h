// What a rank tells each peer about a call under PMPIACCEL_VERIFY, and what follows from all of it.
#pragma once

#include <array>

#include "runtime/bounds.h"

namespace pmpiaccel::runtime {

struct Testimony {
  using Name = std::array<char, 40>;
  struct Type {
    Name name;
    int kind;  // the same for types that may be matched; 0 for one that may match several kinds
  };

  Name call;
  Name op;
  int root;
  Type type;           // that it sends
  std::int64_t bytes;  // of a reduction
  Overrun overrun;
  // Of an exchange.
  std::uint64_t balance;  // see plan::Ballot
  std::int64_t block_bytes;
  std::uint64_t block_hash;
};

// All of it but the part for exchanges.
Testimony testify(Datatypes& datatypes, const Description& call, const Buffers& buffers,
                  const Team& team);
Testimony::Type type_of(const Examined& side);

// Throws Error if the call must not be made. `peers` is by rank, and `received` is null unless the
// call is an exchange with GPU routes. Within one group, all ranks throw or none.
void require_agreement(const Testimony& own, std::span<const Testimony> peers,
                       const plan::Buffer* received);

}  // namespace pmpiaccel::runtime
