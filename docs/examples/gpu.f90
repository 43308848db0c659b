! CUDA and the examples' kernels for Fortran, through iso_c_binding. The derived types mirror the
! structs in kernels.h.
module gpu
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: start_gpu, wait_for_gpu, on_device, on_host, axpby, dot, laplace

  type, bind(c) :: axpby_arguments
    real(c_double) :: a
    type(c_ptr) :: x
    real(c_double) :: b
    type(c_ptr) :: y
    integer(c_int64_t) :: count
  end type

  type, bind(c) :: dot_arguments
    type(c_ptr) :: x, y, sum
    integer(c_int64_t) :: count
  end type

  type, bind(c) :: laplace_arguments
    type(c_ptr) :: to, from
    integer(c_int64_t) :: rows, columns
  end type

  ! From driver_types.h.
  integer(c_int), parameter :: host_to_device = 1, device_to_host = 2
  integer(c_int), parameter :: max_threads_per_block = 1, multiprocessor_count = 16

  type(c_ptr) :: kernels
  integer(c_int) :: blocks, threads

  include 'cuda.inc'

contains

  subroutine require(error)
    integer(c_int), intent(in) :: error
    if (error == 0) return
    write (error_unit, '(a, i0)') 'CUDA error ', error
    error stop 1
  end subroutine

  ! Takes a GPU, and loads the kernels from the file beside the program.
  subroutine start_gpu(rank)
    integer, intent(in) :: rank
    character(4096) :: path
    character(:, c_char), allocatable :: image
    integer :: gpus, file, bytes

    call require(cudaGetDeviceCount(gpus))
    call require(cudaSetDevice(mod(rank, gpus)))
    call require(cudaDeviceGetAttribute(blocks, multiprocessor_count, mod(rank, gpus)))
    call require(cudaDeviceGetAttribute(threads, max_threads_per_block, mod(rank, gpus)))
    threads = min(threads, 256)

    call get_command_argument(0, path)
    open (newunit=file, file=path(:index(path, '/', back=.true.))//'kernels.fatbin', &
          access='stream', action='read', status='old')
    inquire (file, size=bytes)
    allocate (character(bytes, c_char) :: image)
    read (file) image
    close (file)
    call require(cuModuleLoadData(kernels, image))
  end subroutine

  ! MPI knows nothing of streams, so kernels must have finished before it is given their buffers.
  subroutine wait_for_gpu()
    call require(cudaDeviceSynchronize())
  end subroutine

  ! A copy that lasts as long as the program. The CPU may pass its elements on, but not read them.
  function on_device(values) result(array)
    real(c_double), intent(in), contiguous, target :: values(:, :)
    real(c_double), pointer, contiguous :: array(:, :)
    type(c_ptr) :: address
    call require(cudaMalloc(address, 8*size(values, kind=c_size_t)))
    call require(cudaMemcpy(address, c_loc(values), 8*size(values, kind=c_size_t), host_to_device))
    call c_f_pointer(address, array, shape(values))
  end function

  function on_host(array) result(values)
    real(c_double), intent(in), pointer, contiguous :: array(:, :)
    real(c_double), target :: values(size(array, 1), size(array, 2))
    call require(cudaMemcpy(c_loc(values), c_loc(array), 8*size(array, kind=c_size_t), &
                            device_to_host))
  end function

  subroutine launch(name, arguments)
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: arguments
    type(c_ptr) :: kernel
    call require(cuModuleGetFunction(kernel, kernels, name//c_null_char))
    call require(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, c_null_ptr, [arguments], &
                                c_null_ptr))
  end subroutine

  ! y = a x + b y
  subroutine axpby(a, x, b, y)
    real(c_double), intent(in) :: a, b
    real(c_double), intent(in), pointer, contiguous :: x(:, :), y(:, :)
    type(axpby_arguments), target :: arguments
    arguments = axpby_arguments(a, c_loc(x), b, c_loc(y), size(x, kind=c_int64_t))
    call launch('axpby', c_loc(arguments))
  end subroutine

  ! The first element of total becomes the dot product.
  subroutine dot(x, y, total)
    real(c_double), intent(in), pointer, contiguous :: x(:, :), y(:, :), total(:, :)
    type(dot_arguments), target :: arguments
    call require(cudaMemset(c_loc(total), 0, 8_c_size_t))
    arguments = dot_arguments(c_loc(x), c_loc(y), c_loc(total), size(x, kind=c_int64_t))
    call launch('dot', c_loc(arguments))
  end subroutine

  ! The five-point stencil, which reads the border of ghost cells and doesn't write it.
  subroutine laplace(to, from)
    real(c_double), intent(in), pointer, contiguous :: to(:, :), from(:, :)
    type(laplace_arguments), target :: arguments
    arguments = laplace_arguments(c_loc(to), c_loc(from), size(to, 1) - 2, size(to, 2) - 2)
    call launch('laplace', c_loc(arguments))
  end subroutine

end module
