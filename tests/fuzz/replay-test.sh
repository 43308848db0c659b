#!/usr/bin/env bash
# Holds the readers to the fuzz targets' properties on each seed, and on what fuzzing has found.
here=$(dirname "$0")
# shellcheck source=tests/scripts/harness.sh
. "$here/../scripts/harness.sh"

for target in settings tuning; do
  for input in "$here/$target"/*; do
    run "tests/fuzz/replay-$target" "$input"
    expect "$target/${input##*/}" test "$status" = 0
  done
done
finish
