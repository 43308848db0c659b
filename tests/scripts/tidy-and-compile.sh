#!/usr/bin/env bash
# tidy-and-compile.sh COMPILER ARGUMENT...: stands in for the compiler during a build, so that
# clang-tidy sees each source with its real flags. Adds the source's path to the file $TIDIED.
set -euo pipefail

source=
for argument in "$@"; do
  case $argument in *.cpp | *.cu) source=$argument ;; esac
done
if [[ -n $source ]]; then
  realpath "$source" >>"$TIDIED"
  clang-tidy-19 --quiet "$source" -- "${@:2}" -Wno-unknown-warning-option 2>&1 |
    { grep -Ev '^[0-9]+ warnings? generated' || true; }
fi
exec "$@"
