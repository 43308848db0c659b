! Sums, requests and communicators from Fortran. It is compiled once for each of the three bindings.
! The C ranks of the scenario beside_fortran make the same calls as shared_with_c.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program fortran
  use, intrinsic :: iso_c_binding
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if !defined(USE_MPI_F08) && !defined(USE_MPI)
  include 'mpif.h'
#endif

  include '../../../docs/examples/cuda.inc'

  integer, parameter :: n = 12
  integer(c_int), parameter :: cuda_memcpy_default = 4
  integer, pointer, contiguous :: a(:), b(:)  ! on the GPU
  integer :: rank, ranks, total, gpus, ierror, file
  character(16) :: name

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  total = ranks * (ranks - 1) / 2
  call check(cudaGetDeviceCount(gpus) == 0, 'cudaGetDeviceCount')
  call check(cudaSetDevice(mod(rank, gpus)) == 0, 'cudaSetDevice')
  call allocate_on_gpu(a)
  call allocate_on_gpu(b)

  call shared_with_c()
  if (command_argument_count() == 0) then
    call persistent_sum()
    call sums_of_a_split()
    call other_collectives()
    call nonblocking_exchanges()
    call messages()
  end if
  call warm_sums()
  call MPI_Finalize(ierror)

  write (name, '(a, i0)') 'tally-', rank
  open (newunit=file, file=name)
  close (file)

contains

  subroutine shared_with_c()
    integer :: on_host(n)
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Request) :: request

    on_host = rank
    call MPI_Allreduce(MPI_IN_PLACE, on_host, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    call check(all(on_host == total), 'the sum in place on the host')
    call store(a, rank)
    call MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    call check(all(loaded(a) == total), 'the sum in place on the GPU')

    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
    call store(a, rank + 1)
    call MPI_Iallreduce(a, b, n, MPI_INTEGER, MPI_SUM, copy, request, ierror)
#ifdef USE_MPI_F08
    call MPI_Wait(request, MPI_STATUS_IGNORE)
#else
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
#endif
    call check(request == MPI_REQUEST_NULL, 'the request after MPI_Wait')
    call check(all(loaded(b) == total + ranks), 'the nonblocking sum')
    call MPI_Comm_free(copy, ierror)
  end subroutine

  subroutine warm_sums()
    integer :: sums, i, missing

    call get_environment_variable('TEST_WARM_SUMS', name, status=missing)
    if (missing /= 0) return
    read (name, *) sums
    do i = 1, sums
      call MPI_Allreduce(a, b, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    end do
  end subroutine

  subroutine persistent_sum()
    HANDLE(MPI_Request) :: request
    integer :: round
    logical :: done

    call MPI_Allreduce_init(a, b, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &
                            request, ierror)
    do round = 1, 2
      call store(a, rank * round)
      call MPI_Start(request, ierror)
      done = .false.
      do while (.not. done)
        call MPI_Test(request, done, MPI_STATUS_IGNORE, ierror)
      end do
      call check(all(loaded(b) == total * round), 'the persistent sum')
    end do
    call MPI_Request_free(request, ierror)
  end subroutine

  subroutine sums_of_a_split()
    HANDLE(MPI_Comm) :: reversed
    HANDLE(MPI_Request) :: requests(2)

    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, ierror)
    call store(a, rank)
    call store(b, rank)
    call MPI_Iallreduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, reversed, requests(1), ierror)
    call MPI_Iallreduce(MPI_IN_PLACE, b, n, MPI_INTEGER, MPI_MAX, reversed, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    call check(all(loaded(a) == total), 'the sum of a split')
    call check(all(loaded(b) == ranks - 1), 'the maximum of a split')
    call MPI_Comm_free(reversed, ierror)
  end subroutine

  subroutine other_collectives()
    integer :: counts(ranks), places(ranks), got(n), peer
    HANDLE(MPI_Datatype) :: every_other

    counts = 1
    places = [(peer, peer=0, ranks - 1)]
    call store(a, rank)
    call MPI_Alltoallv(a, counts, places, MPI_INTEGER, b, counts, places, MPI_INTEGER, &
                       MPI_COMM_WORLD, ierror)
    got = loaded(b)
    call check(all(got(:ranks) == places), 'the exchange')

    call MPI_Type_vector(n / 2, 1, 2, MPI_INTEGER, every_other, ierror)
    call MPI_Type_commit(every_other, ierror)
    call MPI_Bcast(a, 1, every_other, 0, MPI_COMM_WORLD, ierror)
    call MPI_Type_free(every_other, ierror)
    got = loaded(a)
    call check(all(got(1::2) == 0) .and. all(got(2::2) == rank), 'the strided broadcast')
  end subroutine

  ! Open MPI's bindings write into these calls' requests. The rounds let a spoilt heap show.
  subroutine nonblocking_exchanges()
    integer :: counts(ranks), places(ranks), offsets(ranks), got(n), peer, round
    HANDLE(MPI_Datatype) :: types(ranks)
    HANDLE(MPI_Request) :: request

    counts = 1
    places = [(peer, peer=0, ranks - 1)]
    offsets = places * int(c_sizeof(rank))
    types = MPI_INTEGER
    do round = 1, 20
      call store(a, rank + round)
      if (mod(round, 2) == 0) then
        call MPI_Ialltoallv(a, counts, places, MPI_INTEGER, b, counts, places, MPI_INTEGER, &
                            MPI_COMM_WORLD, request, ierror)
      else
        call MPI_Ialltoallw(a, counts, offsets, types, b, counts, offsets, types, MPI_COMM_WORLD, &
                            request, ierror)
      end if
      call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
      got = loaded(b)
      call check(all(got(:ranks) == places + round), 'the nonblocking exchange')
    end do
    call store(a, rank)
  end subroutine

  ! Round a ring, and back with less than the receiver has room for.
  subroutine messages()
    integer :: before, after, count, got(n)
    HANDLE(MPI_Request) :: requests(2)
#ifdef USE_MPI_F08
    type(MPI_Status) :: status
#else
    integer :: status(MPI_STATUS_SIZE)
#endif

    before = modulo(rank - 1, ranks)
    after = modulo(rank + 1, ranks)
    call store(a, rank)
    call MPI_Irecv(b, n, MPI_INTEGER, before, 0, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Isend(a, n, MPI_INTEGER, after, 0, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    call check(all(loaded(b) == before), 'the nonblocking message')

    call MPI_Sendrecv(a, 2, MPI_INTEGER, before, 1, b, n, MPI_INTEGER, after, 1, MPI_COMM_WORLD, &
                      status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    got = loaded(b)
    call check(count == 2 .and. all(got(:2) == after) .and. all(got(3:) == before), &
               'the short message')
  end subroutine

  subroutine allocate_on_gpu(array)
    integer, pointer, contiguous :: array(:)
    type(c_ptr) :: address

    call check(cudaMalloc(address, n * c_sizeof(rank)) == 0, 'cudaMalloc')
    call c_f_pointer(address, array, [n])
  end subroutine

  subroutine copy_values(to, from)
    integer, target :: to(n), from(n)

    call check(cudaMemcpy(c_loc(to), c_loc(from), c_sizeof(to), cuda_memcpy_default) == 0, &
               'cudaMemcpy')
  end subroutine

  subroutine store(array, value)
    integer :: array(n), value

    call copy_values(array, spread(value, 1, n))
  end subroutine

  function loaded(array)
    integer :: array(n), loaded(n)

    call copy_values(loaded, array)
  end function

  ! Also that the last MPI call succeeded.
  subroutine check(holds, what)
    logical :: holds
    character(*) :: what

    if (.not. holds .or. ierror /= MPI_SUCCESS) error stop 'wrong: '//what
  end subroutine

end program
