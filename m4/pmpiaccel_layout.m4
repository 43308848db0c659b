# PMPIACCEL_RELATIVE_PATH(VARIABLE, FROM, TO)
# Substitutes the path from one installed folder to another, which holds when the tree is moved.
# AX_COMPUTE_RELATIVE_PATHS would take lib64 for a folder inside lib.
AC_DEFUN([PMPIACCEL_RELATIVE_PATH], [
  AX_RECURSIVE_EVAL([$2], [pmpiaccel_from])
  AX_RECURSIVE_EVAL([$3], [pmpiaccel_to])
  AC_SUBST([$1], [$(realpath -ms --relative-to="$pmpiaccel_from" "$pmpiaccel_to")])
])

# PMPIACCEL_LAYOUT
AC_DEFUN([PMPIACCEL_LAYOUT], [
  AC_SUBST([moduledir], ['${datadir}/modulefiles/pmpiaccel'])
  PMPIACCEL_RELATIVE_PATH([LIBDIR_FROM_BINDIR], [$bindir], [$libdir])
  PMPIACCEL_RELATIVE_PATH([PREFIX_FROM_LIBDIR], [$libdir], [$prefix])
  PMPIACCEL_RELATIVE_PATH([BINDIR_FROM_MODULEDIR], [$moduledir], [$bindir])
  PMPIACCEL_RELATIVE_PATH([MANDIR_FROM_MODULEDIR], [$moduledir], [$mandir])
  AC_DEFINE_UNQUOTED([PMPIACCEL_LIBDIR_FROM_BINDIR], ["$LIBDIR_FROM_BINDIR"],
    [Where the command finds the library.])
])
