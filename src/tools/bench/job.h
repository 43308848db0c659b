// The ranks of the job, and the benchmark's own traffic between them. That traffic uses PMPI_
// calls, so that whatever intercepts MPI sees, and can spoil, only the calls that are timed.
#pragma once

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <thread>
#include <vector>

namespace bench {

class Job {
 public:
  Job() {
    MPI_Init(nullptr, nullptr);
    PMPI_Comm_rank(world_, &rank_);
    PMPI_Comm_size(world_, &ranks_);
    MPI_Comm node = MPI_COMM_NULL;
    PMPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &node);
    PMPI_Comm_rank(node, &local_rank_);
    PMPI_Comm_free(&node);
    nodes_ = local_rank_ == 0 ? 1 : 0;
    PMPI_Allreduce(MPI_IN_PLACE, &nodes_, 1, MPI_INT, MPI_SUM, world_);
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { MPI_Finalize(); }

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  int local_rank() const { return local_rank_; }
  int nodes() const { return nodes_; }

  // Hydra drops the output that it hasn't read by the time of an abort.
  [[noreturn]] void abort(int status) const {
    std::fflush(nullptr);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    PMPI_Abort(world_, status);
    std::_Exit(status);
  }

  void barrier() const { PMPI_Barrier(world_); }

  // Replaces each value by the largest that any rank has in that place.
  void keep_largest(std::span<double> values) const {
    PMPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                   MPI_MAX, world_);
  }
  double largest(double value) const {
    keep_largest({&value, 1});
    return value;
  }

  template <typename Plain>
  std::vector<Plain> from_each_rank(const Plain& mine) const {
    std::vector<Plain> all(ranks_);
    PMPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, world_);
    return all;
  }

 private:
  MPI_Comm world_ = MPI_COMM_WORLD;
  int rank_ = 0;
  int ranks_ = 0;
  int local_rank_ = 0;
  int nodes_ = 0;
};

}  // namespace bench
