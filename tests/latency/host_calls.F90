! Times 8-byte calls on host buffers, on two ranks. Prints the median nanoseconds of each.
program host_calls
#ifdef USE_MPI_F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer, parameter :: batch = 200, samples = 201
  character(9), parameter :: names(3) = ['allreduce', 'alltoallv', 'pingpong ']
  integer, parameter :: counts(2) = 1, places(2) = [0, 1]
  double precision :: sent(2) = 1, received(2), times(samples)
  integer :: rank, which, sample, i, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  do which = 1, size(names)
    do sample = 1, samples
      times(sample) = -MPI_Wtime()
      do i = 1, batch
        call make(which)
      end do
      times(sample) = times(sample) + MPI_Wtime()
    end do
    do sample = 1, (samples - 1) / 2
      times(minloc(times)) = huge(times)
    end do
    if (rank == 0) print '(a, 1x, f0.1)', trim(names(which)), minval(times) / batch * 1d9
  end do
  call MPI_Finalize(ierror)

contains

  subroutine make(which)
    integer, intent(in) :: which

    select case (which)
    case (1)
      call MPI_Allreduce(sent, received, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierror)
    case (2)
      call MPI_Alltoallv(sent, counts, places, MPI_DOUBLE_PRECISION, received, counts, places, &
                         MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, ierror)
    case default
      if (rank == 0) call MPI_Send(sent, 1, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, ierror)
      call MPI_Recv(received, 1, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE, ierror)
      if (rank == 1) call MPI_Send(sent, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, ierror)
    end select
  end subroutine
end program
