# PMPIACCEL_SANITIZER
# Sets SANITIZER_FLAGS, SANITIZER_LIBS, SANITIZER_RUNTIME and the conditional THREAD_SANITIZER.
AC_DEFUN([PMPIACCEL_SANITIZER], [
  AC_ARG_WITH([sanitizer],
    [AS_HELP_STRING([--with-sanitizer=address|thread],
      [instrument the library, for the tests (needs GCC)])], [], [with_sanitizer=no])
  AS_CASE([$with_sanitizer],
    [no], [],
    [address], [
      SANITIZER_FLAGS='-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all'
      SANITIZER_LIBS='-lasan -lubsan'
      SANITIZER_RUNTIME=$($CXX -print-file-name=libasan.so)],
    [thread], [
      # GCC warns that it doesn't model fences. They can only cause reports, never hide one.
      SANITIZER_FLAGS='-fsanitize=thread -Wno-tsan'
      SANITIZER_LIBS=-ltsan
      SANITIZER_RUNTIME=$($CXX -print-file-name=libtsan.so)],
    [AC_MSG_ERROR([--with-sanitizer takes address or thread])])
  # Instrumented code makes GCC suspect uninitialised values where there are none.
  AS_IF([test "$with_sanitizer" != no],
    [SANITIZER_FLAGS="$SANITIZER_FLAGS -g1 -fno-omit-frame-pointer -Wno-maybe-uninitialized"])
  AC_SUBST([SANITIZER_FLAGS])
  AC_SUBST([SANITIZER_LIBS])
  AC_SUBST([SANITIZER_RUNTIME])
  AM_CONDITIONAL([THREAD_SANITIZER], [test "$with_sanitizer" = thread])
])
