#!/usr/bin/env bash
# The examples, on the simulator: each is right, takes the routes expected, and sees a wrong result.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"

export PMPIACCEL_REPORT=stderr

# said STATUS VERDICT: the last run ended so, and that is the verdict on each of its $results lines.
said() { has_lines "$1" "$results" " [0-9.]+ ms per step, error .*, $2$"; }

# check SIMRUN-OPTIONS CALL=ROUTE...: runs $example. Its calls on device memory are exactly these.
check() {
  local options
  read -ra options <<<"$1"
  run ./simrun "${options[@]}" "${example[@]}"
  if ((status == 77)); then echo "skipped: $name, $1" && return; fi
  expect "$name is right with $1" said 0 correct
  expect "$name takes ${*:2}" took "${@:2}"
}

# use NAME RESULTS COMMAND...: chooses the example, and tries it with spoiled data and a bad size.
use() {
  name=$1 results=$2 example=("${@:3}")
  # shellcheck disable=SC2016 # each rank's shell expands these
  run ./simrun -n 2 sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' \
    "$PWD/tests/scripts/.libs/spoil_input.so" "${example[@]}"
  expect "$name sees a wrong result" said 1 WRONG
  run ./simrun -n 1 "${example[@]:0:${#example[@]}-2}" 0
  expect "$name refuses a size of 0" ended_with 2 err '^[Uu]sage: '
}

use training 1 examples/training 50 3
check "-n 1" MPI_Iallreduce=shared
check "-n 3" MPI_Iallreduce=oneshot
check "-n 4 --gpus 1" MPI_Iallreduce=shared
if has_nodes; then check "-n 4 --nodes 2" MPI_Iallreduce=staged; fi

use kfac 9 examples/kfac 5 1
check "-n 3" MPI_{Allreduce,Reduce,Reduce_scatter}=oneshot MPI_{Allgather,Bcast,Ialltoallv}=direct
check "-n 2 --gpus 1" MPI_{Allreduce,Reduce,Reduce_scatter,Allgather,Bcast,Ialltoallv}=shared

use sparse_gather 4 examples/sparse_gather 15000 2
check "-n 3" MPI_{Isend,Irecv}=staged MPI_Alltoallv=direct
check "-n 2 --gpus 1" MPI_{Isend,Irecv}=staged MPI_Alltoallv=shared

use fft 1 examples/fft 16 2
check "-n 3" MPI_Alltoallv=direct
check "-n 4 --gpus 1" MPI_Alltoallv=shared
if has_nodes; then check "-n 3 --nodes 2" MPI_Alltoallv=staged; fi
run ./simrun -n 3 examples/fft 2 1
expect "fft is right with a rank that has no plane" said 0 correct

if [[ -x examples/cg ]]; then
  use cg 1 examples/cg 20 8
  check "-n 3" MPI_Sendrecv=staged MPI_Allreduce=oneshot
  check "-n 2 --gpus 1" MPI_Sendrecv=staged MPI_Allreduce=shared
else
  echo "skipped: cg, as there is no Fortran"
fi

if [[ -n ${PYTHON_MPI4PY:-} ]]; then
  use power_method 1 "$PYTHON_MPI4PY" examples/power_method.py 20 3
  check "-n 3" MPI_Allreduce=oneshot MPI_{Bcast,Allgatherv}=direct
  check "-n 2 --gpus 1" MPI_{Allreduce,Bcast,Allgatherv}=shared
else
  echo "skipped: power_method, as there is no mpi4py"
fi

finish
