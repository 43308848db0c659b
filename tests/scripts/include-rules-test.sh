#!/usr/bin/env bash
# Each folder includes only what the layout in docs/architecture.md allows it.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"
top=$(realpath "$(dirname "$0")/../..")

mpi='mpi(-ext)?\.h'
cuda='cuda[A-Za-z_]*\.h|cuda/|nccl\.h|nvtx3/'
# FOLDER, the project's headers that it may include, and the libraries that it may not.
rules=(
  src/base 'base/' "$mpi|$cuda|hwloc"
  src/plan '(base|plan)/' "$mpi|$cuda|hwloc"
  src/topology '(base|plan|topology)/' "$mpi|$cuda"
  src/kernels 'kernels/' "$mpi|hwloc|fmt/|boost/|nccl\.h"
  src/gpu '(base|gpu)/|kernels/[a-z_]*\.(h|def)' "$mpi|hwloc"
  src/exec '(base|plan|topology|gpu|exec)/|kernels/[a-z_]*\.h' hwloc
  src/runtime '(base|plan|topology|gpu|exec|runtime)/|kernels/[a-z_]*\.h' hwloc
  src/tools/bench 'tools/bench/' hwloc
  wrappers 'runtime/handlers\.h|[a-z_]*\.(h|def)"' "$cuda|hwloc"
)

# breaches ROOT FOLDER ALLOWED BANNED
breaches() {
  grep -rnE '^ *# *include' "$1/$2" --include='*.h' --include='*.cpp' --include='*.cu*' --include='*.def' >"$scratch/all"
  grep '"' "$scratch/all" | grep -vE "include \"($3)"
  grep -E "include <($4)" "$scratch/all"
}

is_clean() { [[ -s $scratch/all && ! -s $scratch/out ]]; }

for ((i = 0; i < ${#rules[@]}; i += 3)); do
  run breaches "$top" "${rules[@]:i:3}"
  expect "${rules[i]}" is_clean
done

mkdir -p "$scratch/src/plan"
printf '#include %s\n' '"base/log.h"' '"gpu/driver.h"' '<mpi.h>' '<vector>' >"$scratch/src/plan/wrong.h"
run breaches "$scratch" "${rules[@]:3:3}"
expect "finds both kinds of breach" test "$(cut -d: -f2 "$scratch/out" | xargs)" = '2 3'

finish
