// Inputs for every predefined reduction, and their results, worked out without MPI.
#pragma once

#include "ranks/buffer.h"

namespace mpitest {

enum class Op { sum, prod, min, max, band, bor, bxor, land, lor, lxor };

MPI_Op handle_of(Op op);
const char* name_of(Op op);

struct Element {
  const char* name;
  MPI_Datatype type;
  int bytes;
  int alignment;
  std::vector<Op> ops;
  std::vector<Op> nccl_ops;
  // The first `count` results over these world ranks; over one rank, its input. The inputs make
  // every order of evaluation give the same bits.
  Bytes (*reduce)(Op op, std::span<const int> ranks, std::uint64_t seed, std::int64_t count);
};

const std::vector<Element>& elements();
const Element& element_of(MPI_Datatype type);

// Data repeat after this many elements. It is prime, so a misplaced slice shows.
constexpr std::int64_t kPeriod = 1021;

// Random bits that depend on nothing else.
std::uint64_t scramble(std::uint64_t a, std::uint64_t b = 0, std::uint64_t c = 0);

// The world ranks whose data this rank receives, in their order in `comm`.
std::vector<int> sources_in(MPI_Comm comm);
bool is_inter(MPI_Comm comm);

}  // namespace mpitest
