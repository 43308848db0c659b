AC_PREREQ([2.69])
AC_INIT([pmpiaccel], [0.4.0])
AC_CONFIG_SRCDIR([wrappers/calls.def])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar dist-xz no-dist-gzip -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# Line numbers for backtraces. Full debugging information would be 15 times the size of the code.
: ${CXXFLAGS="-g1 -O2"}
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static])
AC_LANG([C++])
AX_CXX_COMPILE_STDCXX([20], [noext], [mandatory])
PKG_PROG_PKG_CONFIG

PMPIACCEL_MPI
PMPIACCEL_FORTRAN
AC_PROG_FC
PMPIACCEL_FORTRAN_WORKS
PMPIACCEL_PACKAGE([HWLOC], [hwloc >= 2.1], [libhwloc-dev])
PMPIACCEL_HEADER([fmt/format.h], [libfmt-dev])
PMPIACCEL_HEADER([boost/preprocessor.hpp], [libboost-dev])
PMPIACCEL_HEADER([nlohmann/json.hpp], [nlohmann-json3-dev])
PMPIACCEL_HEADER([CLI/CLI.hpp], [libcli11-dev])
PMPIACCEL_HEADER([toml++/toml.h], [libtomlplusplus-dev])
PMPIACCEL_CUDA
PMPIACCEL_SANITIZER
AC_DEFINE([PMPIACCEL_LIBDIR_FROM_BINDIR], ["../lib"], [Where the command finds the library])
AC_DEFINE([PMPIACCEL_GPU_ARCHITECTURES], ["75 80 90 100 110 120"], [What the kernels are built for])

AC_ARG_ENABLE([tests],
  [AS_HELP_STRING([--enable-tests], [build the simulator, the demo and the tests])])
AS_IF([test "x$enable_tests" = xyes], [
  PMPIACCEL_PACKAGE([CRITERION], [criterion], [libcriterion-dev])
  PMPIACCEL_HEADER([rapidcheck.h], [librapidcheck-dev])
  PMPIACCEL_HEADER([boost/context/fiber.hpp], [libboost-context-dev])
  PMPIACCEL_MPI4PY
  PMPIACCEL_MPI_PROGRAM([MPIEXEC], [mpiexec])
  AS_IF([test -z "$MPIEXEC"], [AC_MSG_ERROR([mpiexec is missing (Debian package mpich)])])
])
AM_CONDITIONAL([WITH_TESTS], [test "x$enable_tests" = xyes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "x$enable_werror" = xyes])

AC_CONFIG_FILES([Makefile])
AC_CONFIG_FILES([start-ranks:tests/scripts/start-ranks.in], [chmod +x start-ranks])
AC_OUTPUT
