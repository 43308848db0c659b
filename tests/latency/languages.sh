#!/usr/bin/env bash
# languages.sh BUILD [PAIRS]: what the library adds to 8-byte host calls from Fortran and mpi4py.
# Runs with and without it take turns. Prints the medians over the pairs.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cd "$1"
pairs=${2:-15}
python=${PYTHON_MPI4PY:-$(sed -n 's/^PYTHON_MPI4PY = //p' Makefile)}

# time_calls PRELOAD COMMAND...
time_calls() {
  # shellcheck disable=SC2016 # each rank's shell expands these
  ./start-ranks -n 2 sh -c 'exec taskset -c "$PMI_RANK" "$@"' sh \
    env "LD_LIBRARY_PATH=$PWD/sim" SIM_GPUS=2 "LD_PRELOAD=$1" "${@:2}" </dev/null
}

median() { sort -g | sed -n "$(((pairs + 1) / 2))p"; }

# compare NAME COMMAND...
compare() {
  local times call pair
  times=$(for ((pair = 0; pair < pairs; ++pair)); do
    join <(time_calls '' "${@:2}") <(time_calls "$PWD/libpmpiaccel.so" "${@:2}")
  done)
  for call in allreduce alltoallv pingpong; do
    printf '%-8s %-10s %8.0f %9.0f %7.3f\n' "$1" "$call" \
      "$(awk -v call=$call '$1 == call { print $2 }' <<<"$times" | median)" \
      "$(awk -v call=$call '$1 == call { print $3 - $2 }' <<<"$times" | median)" \
      "$(awk -v call=$call '$1 == call { print $3 / $2 }' <<<"$times" | median)"
  done
}

printf '%-8s %-10s %8s %9s %7s\n' binding call 'bare ns' 'added ns' ratio
compare mpi tests/latency/host-calls-mpi
compare mpi_f08 tests/latency/host-calls-f08
[[ -n $python ]] || exit 0
# Python keeps small buffers in mappings of its own, where only the driver can tell what they are.
compare mpi4py env PYTHONMALLOC=malloc "$python" "$here/host_calls.py"
compare +queries "$python" "$here/host_calls.py"
