#!/usr/bin/env bash
# fuzz.sh BUILD SECONDS: fuzzes each reader for that long, from the seeds and from earlier runs' inputs.
set -euo pipefail
seeds=$(dirname "$(realpath "$0")")
cd "$1/tests/fuzz"

for target in settings tuning; do
  mkdir -p "corpus-$target"
  if ! "./fuzz-$target" -max_total_time="$2" -timeout=10 -artifact_prefix="$PWD/$target-" \
    "corpus-$target" "$seeds/$target" >"$target.log" 2>&1; then
    tail -n 40 "$target.log"
    echo "fuzz: the $target reader failed; all of the output is in $PWD/$target.log" >&2
    exit 1
  fi
  echo "$target: $(tail -n 1 "$target.log"), and no failure"
done
