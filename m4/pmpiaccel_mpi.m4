# PMPIACCEL_MPI
# Finds the MPI that --with-mpi names. Sets MPI_CFLAGS, MPI_LIBS, MPI_FAMILY (mpich or openmpi) and
# MPI_NAME.
AC_DEFUN([PMPIACCEL_MPI], [
  AC_ARG_WITH([mpi],
    [AS_HELP_STRING([--with-mpi=PREFIX|MPICC|NAME],
      [the MPI to build for: where it is installed, its mpicc, or its name in pkg-config
       (default: that of the mpicc on PATH)])])
  AS_CASE([$with_mpi],
    [no], [AC_MSG_ERROR([the library can't be built without an MPI])],
    dnl Where Debian has both MPIs, the plain name is Open MPI's, which may be too old.
    ['' | yes], [
      AS_IF([mpicc=$(command -v mpicc)],
        [mpi_candidates="$mpicc $(command -v "$mpicc.mpich")"], [mpi_candidates=mpich])],
    [*/*], [
      with_mpi=$(realpath -ms "$with_mpi")
      mpi_candidates=$(ls "$with_mpi"/lib*/pkgconfig/*.pc 2>/dev/null | grep -E '/(ompi|mpich|mvapich)\.pc$')
      for mpicc in "$with_mpi/bin/mpicc" "$with_mpi"; do
        AS_IF([AS_EXECUTABLE_P(["$mpicc"])], [mpi_candidates="$mpi_candidates $mpicc"])
      done
      AS_IF([test -z "$mpi_candidates"],
        [AC_MSG_ERROR([--with-mpi: $with_mpi has no bin/mpicc, and no ompi.pc, mpich.pc or mvapich.pc])])],
    [mpi_candidates="$with_mpi $(command -v "$with_mpi")"])

  for MPI_SOURCE in $mpi_candidates; do
    _PMPIACCEL_TRY_MPI
    AS_IF([test -z "$mpi_problem"], [break])
  done
  AS_IF([test -n "$mpi_problem"], [
    PMPIACCEL_MISSING([MPICH 4.0, Open MPI 5.0 or a later one ($MPI_SOURCE $mpi_problem)],
      [Debian packages mpich and libmpich-dev, conda-forge's mpich; or use --with-mpi])])
  AC_SUBST([MPI_FAMILY])
  AC_SUBST([MPI_NAME])
])

# MPI_SOURCE is an mpicc, or a name or file for pkg-config. Sets mpi_problem if it can't be used.
AC_DEFUN([_PMPIACCEL_TRY_MPI], [
  AC_MSG_CHECKING([for the MPI of $MPI_SOURCE])
  AS_IF([test "${MPI_SOURCE@%:@/}" != "$MPI_SOURCE" && test "${MPI_SOURCE%.pc}" = "$MPI_SOURCE"], [
    mpi_path=${MPI_SOURCE%/*}:$PATH
    mpi_flags=$("$MPI_SOURCE" -show 2>&AS_MESSAGE_LOG_FD)
  ], [
    mpi_path=$(${PKG_CONFIG:-false} --variable=prefix "$MPI_SOURCE" 2>/dev/null)/bin:$PATH
    mpi_flags=$(${PKG_CONFIG:-false} --cflags --libs "$MPI_SOURCE" 2>&AS_MESSAGE_LOG_FD)
  ])
  mpi_earlier_run_path=$pmpiaccel_run_path
  # Only the MPI itself: conda's MPICH also names libraries that can't be linked against.
  PMPIACCEL_TAKE_FLAGS([MPI], [$mpi_flags], [mpi*])

  AX_SAVE_FLAGS([mpi])
  CPPFLAGS="$CPPFLAGS $MPI_CFLAGS -DMPICH_SKIP_MPICXX" LIBS=$MPI_LIBS LDFLAGS="$LDFLAGS $pmpiaccel_run_path"
  PMPIACCEL_VERSION([mpi_version], [mpi.h], [OMPI_MAJOR_VERSION OMPI_MINOR_VERSION OMPI_RELEASE_VERSION])
  MPI_FAMILY=openmpi MPI_NAME="Open MPI $mpi_version"
  AS_CASE([$mpi_version], [OMPI_*], [
    PMPIACCEL_VERSION([mpi_version], [mpi.h], [MPICH_VERSION])
    MPI_FAMILY=mpich MPI_NAME="MPICH $mpi_version"])
  mpi_problem=
  AS_IF([test -z "$MPI_LIBS" || test -z "$mpi_version"], [mpi_problem='was not found'], [
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[(void)MPI_Session_init;]])],
      [AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return PMPI_Finalize();]])],
        [], [mpi_problem="can't be linked against: see config.log"])],
      [mpi_problem="is $MPI_NAME, which is too old"])])
  AX_RESTORE_FLAGS([mpi])
  AS_IF([test -n "$mpi_problem"], [pmpiaccel_run_path=$mpi_earlier_run_path])
  AC_MSG_RESULT([${mpi_problem:-$MPI_NAME}])
])

# PMPIACCEL_MPI_PROGRAM(VARIABLE, NAME)
# Where Debian has several MPIs, the plain name may be another's.
AC_DEFUN([PMPIACCEL_MPI_PROGRAM], [
  AC_PATH_PROG([$1], [$2.$MPI_FAMILY], [], [${mpi_path%%:*}])
  AC_PATH_PROG([$1], [$2], [], [${mpi_path%%:*}])
  AC_PATH_PROGS([$1], [$2.$MPI_FAMILY $2])
])

# PMPIACCEL_FORTRAN
# Only tests and examples are in Fortran. Sets FC, MPI_FCFLAGS and MPI_FCLIBS.
AC_DEFUN([PMPIACCEL_FORTRAN], [
  PMPIACCEL_MPI_PROGRAM([MPIFORT], [mpifort])
  mpi_fortran_command=$(${MPIFORT:-false} -show)
  for word in $mpi_fortran_command; do
    AS_CASE([$word], [-I*], [MPI_FCFLAGS="$MPI_FCFLAGS $word"],
      [-L* | -l*], [MPI_FCLIBS="$MPI_FCLIBS $word"])
  done
  AC_SUBST([MPI_FCFLAGS])
  AC_SUBST([MPI_FCLIBS], ["$MPI_FCLIBS $MPI_LIBS"])
  # Another compiler than the MPI's own may not be able to read its modules.
  AC_PATH_PROGS([FC], [${mpi_fortran_command%% *} gfortran], [], [$mpi_path])
])

# PMPIACCEL_FORTRAN_WORKS
# After AC_PROG_FC. Sets the conditional WITH_FORTRAN.
AC_DEFUN([PMPIACCEL_FORTRAN_WORKS], [
  with_fortran=no
  AS_IF([test "${FC:-no}" != no], [
    AC_MSG_CHECKING([whether Fortran programs can use mpi_f08])
    echo 'use mpi_f08; call MPI_Init(); end' >conftest.f90
    AS_IF([$FC $MPI_FCFLAGS conftest.f90 $MPI_FCLIBS -o conftest >&AS_MESSAGE_LOG_FD 2>&1],
      [with_fortran=yes])
    rm -f conftest conftest.f90
    AC_MSG_RESULT([$with_fortran])])
  AM_CONDITIONAL([WITH_FORTRAN], [test $with_fortran = yes])
])

# PMPIACCEL_MPI4PY
# Sets PYTHON_MPI4PY to the Python in the MPI's own prefix, as conda has it. The system's mpi4py may
# be for another MPI.
AC_DEFUN([PMPIACCEL_MPI4PY], [
  AC_ARG_VAR([PYTHON_MPI4PY], [a Python whose mpi4py uses this MPI, for the tests])
  AC_MSG_CHECKING([for a Python with mpi4py])
  python=${mpi_path%%:*}/python3
  AS_IF([test -z "$PYTHON_MPI4PY" && test "$python" != /usr/bin/python3 &&
    "$python" -c 'import mpi4py' 2>/dev/null], [PYTHON_MPI4PY=$python])
  AC_MSG_RESULT([${PYTHON_MPI4PY:-no}])
])
