! Conjugate gradients for Poisson's equation on a square grid. Each rank has a band of rows, inside a
! border of ghost cells. Fortran stores arrays by columns, so the rows of the halo are strided.
program cg
  use, intrinsic :: iso_fortran_env, only: error_unit, output_unit, real64
  use gpu
  use mpi
  implicit none

  ! Iterating any further would divide by zero.
  real(real64), parameter :: converged = 1d-200
  real(real64), pointer, contiguous, dimension(:, :) :: x, r, p, q, own_sum, whole_sum
  real(real64) :: seconds
  integer :: rank, ranks, n, steps, steps_taken, untimed, first, rows, row_type, ierror
  logical :: right

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  n = argument(1, 256)
  steps = argument(2, 10)
  if (n < ranks .or. n > 16384 .or. steps < 1 .or. command_argument_count() > 2) then
    if (rank == 0) write (error_unit, '(a)') 'Usage: cg [SIZE [STEPS]]', &
      'SIZE is the edge of the grid, from the number of ranks to 16384.'
    call MPI_Finalize(ierror)
    stop 2, quiet=.true.
  end if

  first = n*rank/ranks
  rows = n*(rank + 1)/ranks - first
  call MPI_Type_vector(n, 1, rows + 2, MPI_DOUBLE_PRECISION, row_type, ierror)
  call MPI_Type_commit(row_type, ierror)
  call start_gpu(rank)
  r => on_device(source(first, rows))
  p => on_device(source(first, rows))
  x => on_device(0*source(first, rows))
  q => on_device(0*source(first, rows))
  own_sum => on_device(reshape([0d0], [1, 1]))
  whole_sum => on_device(reshape([0d0], [1, 1]))

  call start_clock(0)
  call solve()
  seconds = (MPI_Wtime() - seconds)/max(steps_taken - untimed, 1)
  right = report(error_of(on_host(x), solved_alone()))

  call MPI_Type_free(row_type, ierror)
  call MPI_Finalize(ierror)
  if (.not. right) stop 1, quiet=.true.

contains

  subroutine start_clock(steps_before)
    integer, intent(in) :: steps_before
    untimed = steps_before
    call wait_for_gpu()
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    seconds = MPI_Wtime()
  end subroutine

  ! The ghost cells of r and q stay zero, so those of p add nothing to a dot product.
  subroutine solve()
    real(real64) :: rr, last_rr, alpha
    rr = global_dot(r, r)
    do steps_taken = 0, steps - 1
      if (rr < converged) exit
      if (steps_taken == 2) call start_clock(2) ! the first two set things up
      call exchange_halo()
      call laplace(q, p)
      alpha = rr/global_dot(p, q)
      call axpby(alpha, p, 1d0, x)
      call axpby(-alpha, q, 1d0, r)
      last_rr = rr
      rr = global_dot(r, r)
      call axpby(1d0, r, rr/last_rr, p)
    end do
    call wait_for_gpu()
  end subroutine

  subroutine exchange_halo()
    integer :: above, below
    above = merge(MPI_PROC_NULL, rank - 1, rank == 0)
    below = merge(MPI_PROC_NULL, rank + 1, rank == ranks - 1)
    call wait_for_gpu()
    call MPI_Sendrecv(p(2, 2), 1, row_type, above, 0, p(rows + 2, 2), 1, row_type, below, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    call MPI_Sendrecv(p(rows + 1, 2), 1, row_type, below, 0, p(1, 2), 1, row_type, above, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
  end subroutine

  real(real64) function global_dot(a, b)
    real(real64), intent(in), pointer, contiguous :: a(:, :), b(:, :)
    call dot(a, b, own_sum)
    call wait_for_gpu()
    call MPI_Allreduce(own_sum(1, 1), whole_sum(1, 1), 1, MPI_DOUBLE_PRECISION, MPI_SUM, &
                       MPI_COMM_WORLD, ierror)
    global_dot = sum(on_host(whole_sum))
  end function

  ! The right-hand side in so many rows after the first ones, with a border of zeros.
  function source(skipped, height) result(b)
    integer, intent(in) :: skipped, height
    real(real64), allocatable :: b(:, :)
    integer :: i, j
    allocate (b(height + 2, n + 2), source=0d0)
    do concurrent(i=1:height, j=1:n)
      b(i + 1, j + 1) = 1 + sin(real((skipped + i)*(j + 3), real64))
    end do
  end function

  ! As many steps on the CPU, on the whole grid.
  function solved_alone() result(solution)
    real(real64), allocatable, dimension(:, :) :: solution, residual, direction, image
    real(real64) :: rr, alpha
    integer :: step
    allocate (residual, direction, source=source(0, n))
    allocate (solution(n + 2, n + 2), image(n + 2, n + 2), source=0d0)
    do step = 1, steps
      rr = sum(residual**2)
      if (rr < converged) exit
      image(2:n + 1, 2:n + 1) = 4*direction(2:n + 1, 2:n + 1) &
                                - direction(:n, 2:n + 1) - direction(3:, 2:n + 1) &
                                - direction(2:n + 1, :n) - direction(2:n + 1, 3:)
      alpha = rr/sum(direction*image)
      solution = solution + alpha*direction
      residual = residual - alpha*image
      direction = residual + sum(residual**2)/rr*direction
    end do
  end function

  real(real64) function error_of(band, whole)
    real(real64), intent(in) :: band(:, :), whole(:, :)
    error_of = norm2(band(2:rows + 1, :) - whole(first + 2:first + rows + 1, :))/norm2(whole)
    if (.not. error_of < huge(1d0)) error_of = huge(1d0)
  end function

  ! Prints the worst time and error of any rank, and says whether the error is only rounding.
  logical function report(error)
    real(real64), intent(in) :: error
    real(real64) :: own(2), worst(2)
    character(16) :: time
    own = [seconds, error]
    call MPI_Allreduce(own(1), worst(1), 2, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, ierror)
    report = worst(2) < 1d-9
    if (rank /= 0) return
    write (time, '(f16.3)') worst(1)*1d3
    print '(3a, es8.1, 2a)', 'cg: ', trim(adjustl(time)), ' ms per step, error', worst(2), ', ', &
      trim(merge('correct', 'WRONG  ', report))
    flush (output_unit)
  end function

  ! 0 unless it is a number.
  integer function argument(place, usual)
    integer, intent(in) :: place, usual
    character(32) :: text
    integer :: status
    argument = usual
    if (place > command_argument_count()) return
    call get_command_argument(place, text)
    read (text, '(i32)', iostat=status) argument
    if (status /= 0) argument = 0
  end function

end program
