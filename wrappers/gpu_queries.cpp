// The extensions by which a program asks whether its MPI takes device memory. Those for other
// makers' GPUs are left to the MPI.
#include <mpi.h>

#include "runtime/handlers.h"

using namespace pmpiaccel::runtime;

#pragma GCC visibility push(default)
extern "C" {

int MPIX_Query_cuda_support() { return library_takes_cuda() || mpi_takes_cuda() ? 1 : 0; }

#ifdef MPIX_GPU_SUPPORT_CUDA
int MPIX_GPU_query_support(int gpu_type, int* is_supported) {
  if (gpu_type != MPIX_GPU_SUPPORT_CUDA || is_supported == nullptr || !library_takes_cuda()) {
    return mpis_own<int(int, int*)>("MPIX_GPU_query_support")(gpu_type, is_supported);
  }
  *is_supported = 1;
  return MPI_SUCCESS;
}

// MPICH's Fortran bindings call these names.
int PMPIX_Query_cuda_support() __attribute__((alias("MPIX_Query_cuda_support")));
int PMPIX_GPU_query_support(int gpu_type, int* is_supported)
    __attribute__((alias("MPIX_GPU_query_support")));
#endif
}
#pragma GCC visibility pop
