// An MPI program for simrun-check.sh.
#include <cuda_runtime.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int rank = 0;
  int local_rank = 0;
  int local_ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_size(node, &local_ranks);
  const bool agree = std::to_string(local_rank) == std::getenv("MPI_LOCALRANKID") &&
                     std::to_string(local_ranks) == std::getenv("MPI_LOCALNRANKS");

  int gpus = 0;
  cudaGetDeviceCount(&gpus);
  void* memory = nullptr;
  cudaError_t results[3];
  for (cudaError_t& result : results) result = cudaMalloc(&memory, 1);
  std::printf("%d:%s:%d:%d,%d,%d\n", rank, agree ? std::getenv("SIM_NODE") : "mismatch", gpus,
              results[0], results[1], results[2]);
  return MPI_Finalize();
}
