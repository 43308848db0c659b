! Sums on the GPU. It names no symbol of the library's, so --as-needed would drop that.
program sum
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none

  include '../../docs/examples/cuda.inc'

  type(c_ptr) :: memory
  integer, pointer :: on_gpu
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (cudaSetDevice(rank) /= 0) error stop 'cudaSetDevice'
  if (cudaMalloc(memory, c_sizeof(rank)) /= 0) error stop 'cudaMalloc'
  call c_f_pointer(memory, on_gpu)
  call MPI_Allreduce(MPI_IN_PLACE, on_gpu, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Finalize()
end program
