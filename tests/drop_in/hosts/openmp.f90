! Solves systems of several orders from the threads of an OpenMP region. It is compiled with floating-point traps.
program openmp
  implicit none
  integer :: job, error_count

  error_count = 0
  !$omp parallel do schedule(dynamic) reduction(+:error_count)
  do job = 1, 24
    if (.not. solve_system(job * job + 2)) error_count = error_count + 1
  end do
  if (error_count > 0) error stop 'a solution is wrong'
  stop  ! which would report any exception that is signalling

contains

  logical function solve_system(n)
    integer, intent(in) :: n
    double precision, allocatable :: a(:, :), x(:)
    integer :: pivots(n), info, i

    allocate(a(n, n), x(n))
    a = 1
    do i = 1, n
      a(i, n + 1 - i) = n + 1
    end do
    x = 2 * n
    call dgesv(n, 1, a, n, pivots, x, n, info)
    solve_system = info == 0 .and. all(abs(x - 1) < 1d-11)
  end function
end program
