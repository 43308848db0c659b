// The ways to carry out a call.
#pragma once

#include <cstddef>
#include <memory>

#include "tools/bench/job.h"
#include "tools/bench/shape.h"

namespace bench {

class Caller {
 public:
  virtual ~Caller() = default;

  // Allocates what calls of this shape need, so that none of that is timed.
  virtual void prepare(const Shape& /*shape*/) {}

  // Returns once the result is in `receive`.
  virtual void call(const Shape& shape, const std::byte* send, std::byte* receive) = 0;
};

std::unique_ptr<Caller> call_mpi();
std::unique_ptr<Caller> call_pmpi();

// Copies to pinned memory, calls MPI, and copies back.
std::unique_ptr<Caller> stage_by_hand();

// Calls NCCL on a stream of its own, and waits for the stream. Collective.
std::unique_ptr<Caller> call_nccl(const Job& job);

}  // namespace bench
