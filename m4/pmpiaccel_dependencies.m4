# PMPIACCEL_MISSING(WHAT, REMEDY)
# Configure goes on, so that one run names everything that is missing.
AC_DEFUN([PMPIACCEL_MISSING], [pmpiaccel_missing="$pmpiaccel_missing
  $1: $2"])

AC_DEFUN([PMPIACCEL_STOP_IF_MISSING], [
  AS_IF([test -n "$pmpiaccel_missing"], [AC_MSG_ERROR([these are missing:$pmpiaccel_missing
docs/install.md says how to get them without root.])])
])

# PMPIACCEL_PACKAGE(PREFIX, MODULE, REMEDY)
# Sets PREFIX_CFLAGS and PREFIX_LIBS.
AC_DEFUN([PMPIACCEL_PACKAGE], [
  PKG_CHECK_MODULES([$1], [$2],
    [PMPIACCEL_TAKE_FLAGS([$1], [$[]$1_CFLAGS $[]$1_LIBS])],
    [PMPIACCEL_MISSING([$2], [$3])])
])

# PMPIACCEL_TAKE_FLAGS(PREFIX, FLAGS, [LIBRARY-PATTERN])
# Sets PREFIX_CFLAGS and PREFIX_LIBS to the folders, macros and libraries among FLAGS. Headers become
# system headers, so that their warnings are not ours, and each library's folder joins the run path.
# The system's own folders are left out: named, they would hide the others.
AC_DEFUN([PMPIACCEL_TAKE_FLAGS], [
  pmpiaccel_cflags= pmpiaccel_libs=
  for pmpiaccel_flag in $(echo " $2" | tr -d '"' | sed 's/-isystem  */-I/g; s,//*,/,g'); do
    AS_CASE([$pmpiaccel_flag],
      [-I/usr/include | -L/usr/lib | -L/usr/lib64 | -L/usr/lib/*-linux-gnu], [],
      [-I*], [pmpiaccel_cflags="$pmpiaccel_cflags -isystem ${pmpiaccel_flag@%:@-I}"],
      [-D*], [pmpiaccel_cflags="$pmpiaccel_cflags $pmpiaccel_flag"],
      [-L*], [
        pmpiaccel_libs="$pmpiaccel_libs $pmpiaccel_flag"
        # With the new tags LD_LIBRARY_PATH comes first, and can name the simulator's libraries.
        AX_APPEND_FLAG([-Wl,--enable-new-dtags,-rpath,${pmpiaccel_flag@%:@-L}], [pmpiaccel_run_path])],
      [-l[]m4_default([$3], [*])], [pmpiaccel_libs="$pmpiaccel_libs $pmpiaccel_flag"])
  done
  AC_SUBST([$1_CFLAGS], [$pmpiaccel_cflags])
  AC_SUBST([$1_LIBS], [$pmpiaccel_libs])
])

# PMPIACCEL_TAKE_FOLDER(PREFIX, OPTION, HEADER, LIBRARY-FILE, [FLAGS])
# The same for what is installed in the folder that --with-OPTION names.
AC_DEFUN([PMPIACCEL_TAKE_FOLDER], [
  AS_IF([test ! -f "$with_$2/include/$3"],
    [AC_MSG_ERROR([--with-$2: there is no $with_$2/include/$3])])
  with_$2=$(realpath -s "$with_$2")
  pmpiaccel_library=$(ls "$with_$2"/lib*/$4 2>/dev/null | head -n 1)
  PMPIACCEL_TAKE_FLAGS([$1], [-I$with_$2/include ${pmpiaccel_library:+-L${pmpiaccel_library%/*}} $5])
])

# PMPIACCEL_HEADER(HEADER, REMEDY)
# Only preprocesses: compiling these headers would take most of configure's time.
AC_DEFUN([PMPIACCEL_HEADER], [
  AC_MSG_CHECKING([for $1])
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if !__has_include(<$1>)
#error missing
#endif]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     PMPIACCEL_MISSING([$1], [$2])])
])

# PMPIACCEL_VERSION(VARIABLE, HEADER, MACROS)
# Sets VARIABLE to the values of those macros, joined by dots.
AC_DEFUN([PMPIACCEL_VERSION], [
  $1=$(echo '$3' | $CXX $CPPFLAGS -include $2 -E -P -x c++ - 2>&AS_MESSAGE_LOG_FD |
    tail -n 1 | tr -d '"' | xargs | tr ' ' .)
])

# PMPIACCEL_HWLOC
# Sets HWLOC_CFLAGS and HWLOC_LIBS. In a folder, hwloc.pc may require files that only static links need.
AC_DEFUN([PMPIACCEL_HWLOC], [
  AC_REQUIRE([PKG_PROG_PKG_CONFIG])
  AC_ARG_WITH([hwloc],
    [AS_HELP_STRING([--with-hwloc=DIR], [where hwloc is installed (default: ask pkg-config)])])
  AS_CASE([$with_hwloc],
    [no], [AC_MSG_ERROR([the library can't be built without hwloc])],
    ['' | yes], [PMPIACCEL_PACKAGE([HWLOC], [hwloc >= 2.1],
      [Debian package libhwloc-dev, conda-forge's libhwloc; or use --with-hwloc])],
    [PMPIACCEL_TAKE_FOLDER([HWLOC], [hwloc], [hwloc.h], [libhwloc.so], [-lhwloc])
     AX_SAVE_FLAGS([hwloc])
     CPPFLAGS="$CPPFLAGS $HWLOC_CFLAGS" LIBS=$HWLOC_LIBS
     AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <hwloc.h>]],
       [[static_assert(HWLOC_API_VERSION >= 0x20100); return hwloc_get_api_version();]])],
       [], [PMPIACCEL_MISSING([hwloc >= 2.1], [the one in $with_hwloc is older, or has no libhwloc.so])])
     AX_RESTORE_FLAGS([hwloc])])
])
