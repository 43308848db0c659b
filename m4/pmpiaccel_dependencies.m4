# PMPIACCEL_PACKAGE(PREFIX, MODULE, DEBIAN-PACKAGE)
# Sets PREFIX_CFLAGS and PREFIX_LIBS, with the headers as system headers so that their warnings
# are not ours.
AC_DEFUN([PMPIACCEL_PACKAGE], [
  PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is missing (Debian package $3)])])
  $1_CFLAGS=$(echo " $[]$1_CFLAGS" | sed 's/ -I/ -isystem /g')
])

# PMPIACCEL_HEADER(HEADER, DEBIAN-PACKAGE)
# Only preprocesses: compiling these headers would take most of configure's time.
AC_DEFUN([PMPIACCEL_HEADER], [
  AC_MSG_CHECKING([for $1])
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if !__has_include(<$1>)
#error missing
#endif]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([$1 is missing (Debian package $2)])])
])
