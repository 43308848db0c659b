AC_PREREQ([2.69])
AC_INIT([pmpiaccel], [0.4.0])
m4_ifndef([AX_CXX_COMPILE_STDCXX], [m4_fatal([the package autoconf-archive is missing])])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([the package pkg-config is missing])])
AC_CONFIG_SRCDIR([wrappers/calls.def])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar dist-xz no-dist-gzip -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_ARG_ENABLE([tests],
  [AS_HELP_STRING([--enable-tests], [build the simulator, the demo and the tests])],
  [], [enable_tests=no])
AM_CONDITIONAL([WITH_TESTS], [test "x$enable_tests" = xyes])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "x$enable_werror" = xyes])

PMPIACCEL_CUDA
PMPIACCEL_NCCL

# Line numbers for backtraces. Full debugging information would be 15 times the size of the code.
: ${CXXFLAGS="-g1 -O2"}
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
AC_PROG_LN_S
AC_LANG([C++])
AX_CXX_COMPILE_STDCXX([20], [noext], [optional])
AS_IF([test "$HAVE_CXX20" != 1], [
  PMPIACCEL_MISSING([a compiler for C++20], [Debian package g++, conda-forge's gxx; or set CXX])
  PMPIACCEL_STOP_IF_MISSING])
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

PMPIACCEL_MPI
PMPIACCEL_HWLOC
AS_IF([test "x$enable_tests" = xyes], [PMPIACCEL_FORTRAN], [FC=no])
AC_PROG_FC
PMPIACCEL_FORTRAN_WORKS
PMPIACCEL_SANITIZER

# A folder that holds one dependency, such as a conda environment, may hold the others too.
AC_SUBST([DEPENDENCY_CFLAGS], ["$MPI_CFLAGS $NCCL_CFLAGS $HWLOC_CFLAGS $CUDA_CFLAGS"])
AX_SAVE_FLAGS([headers])
CPPFLAGS="$DEPENDENCY_CFLAGS $CPPFLAGS"
PMPIACCEL_HEADER([fmt/format.h], [Debian package libfmt-dev, conda-forge's fmt])
PMPIACCEL_HEADER([boost/preprocessor.hpp], [Debian package libboost-dev, conda-forge's libboost-headers])
PMPIACCEL_HEADER([nlohmann/json.hpp], [Debian package nlohmann-json3-dev, conda-forge's nlohmann_json])
PMPIACCEL_HEADER([CLI/CLI.hpp], [Debian package libcli11-dev, conda-forge's cli11])
PMPIACCEL_HEADER([toml++/toml.h], [Debian package libtomlplusplus-dev, conda-forge's tomlplusplus])
PMPIACCEL_HEADER([cuda.h], [NVIDIA's package cuda-toolkit, conda-forge's cuda-cudart-dev])
PMPIACCEL_HEADER([cuda/atomic], [NVIDIA's package cuda-toolkit, conda-forge's cuda-cccl])
PMPIACCEL_HEADER([nvtx3/nvToolsExt.h], [NVIDIA's package cuda-toolkit, conda-forge's cuda-nvtx-dev])
PMPIACCEL_HEADER([nccl.h], [NVIDIA's package libnccl-dev, conda-forge's nccl; or use --with-nccl])
AS_IF([test "x$enable_tests" = xyes], [
  PMPIACCEL_PACKAGE([CRITERION], [criterion], [Debian package libcriterion-dev])
  PMPIACCEL_HEADER([rapidcheck.h], [Debian package librapidcheck-dev])
  PMPIACCEL_HEADER([boost/context/fiber.hpp], [Debian package libboost-context-dev])
  PMPIACCEL_MPI4PY
  PMPIACCEL_MPI_PROGRAM([MPIEXEC], [mpiexec])
  AS_IF([test -z "$MPIEXEC"], [PMPIACCEL_MISSING([mpiexec], [Debian package mpich])])
])
PMPIACCEL_STOP_IF_MISSING
PMPIACCEL_VERSION([nccl_version], [nccl.h], [NCCL_MAJOR NCCL_MINOR NCCL_PATCH])
PMPIACCEL_VERSION([hwloc_version], [hwloc.h], [HWLOC_VERSION])
AX_RESTORE_FLAGS([headers])
PMPIACCEL_NVCC_WORKS
LDFLAGS="$LDFLAGS $pmpiaccel_run_path"

PMPIACCEL_LAYOUT

# For the builds that `make distcheck` and `make deb` start. A package gets no run path to this NCCL.
AC_SUBST([TOOLKIT_OPTIONS],
  ["NVCC='$NVCC' --with-gpu-arch='$GPU_ARCHITECTURES' NCCL_CFLAGS='$NCCL_CFLAGS'"])
AC_SUBST([HOST_OPTIONS], ["--with-mpi=$MPI_SOURCE --with-hwloc=$with_hwloc"])

AC_CONFIG_FILES([
  Makefile
  packaging/pmpiaccel.pc
  packaging/pmpiaccel-config.cmake
  packaging/pmpiaccel-config-version.cmake
  packaging/modulefile])
AC_CONFIG_FILES([start-ranks:tests/scripts/start-ranks.in], [chmod +x start-ranks])
AC_OUTPUT

AC_MSG_RESULT([
$PACKAGE_STRING will be built with:
  MPI       $MPI_NAME ($MPI_SOURCE)
  CUDA      $cuda_version ($CUDA_HOME)
  GPUs      $GPU_ARCHITECTURES, and later ones by PTX
  NCCL      $nccl_version${with_nccl:+ ($with_nccl)}
  hwloc     $hwloc_version${with_hwloc:+ ($with_hwloc)}
  compiler  $CXX $CXXFLAGS
  tests     $enable_tests
  prefix    $prefix
Now run make, and then make install.])
