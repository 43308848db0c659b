#!/usr/bin/env bash
# Runs the test suites and the benchmark on this machine's GPUs. In a packed archive this is `run`.
set -uo pipefail

usage() {
  cat <<'END'
Usage: ./bootstrap gpu-check [OPTION...] [PART...]     in a checkout
       ./run [OPTION...] [PART...]                     in a packed archive

Parts (default: all, in this order):
  explain  saves what `pmpiaccel explain` says of this machine
  driver   the suite of driver behaviour
  demo     the demo, preloaded and linked
  examples the six examples; the Python one needs mpi4py in $PYTHON_MPI4PY or python3
  mpi      the MPI test suite
  sanitize the library's kernels under compute-sanitizer, if that is installed
  host     what the library adds to calls on host buffers
  kernels  oneshot, twoshot and ring with all ranks in one launch
  bench    device buffers: pmpiaccel on auto and on each route, staging by hand, NCCL by hand,
           overlap with CPU work, the first call, and every other call at two sizes

It ends with a table of the speed targets and what was measured for each.

Options:
  --out DIR          where logs and figures go (default: build/gpu-check, or results)
  --ranks "2 4"      job sizes (default: 2, 4 and 8), run on one GPU and, if there are enough, one each
  --limit SECONDS    for each job (default: 300); a suite gets six times that
  --quick            two sizes and few samples: to see that everything runs, not for figures
  --nccl DIR         the folder of libnccl.so.2 (default: the loader's path, then Python's packages)
  --simulator[=GPUS] rehearse on the simulator (default: 2 GPUs); its times are not a GPU's
END
}

command_name=gpu-check
scripts=$(dirname "$(realpath "$0")")
# shellcheck source=tests/scripts/machine.sh
. "$scripts/machine.sh"
# shellcheck source=tests/scripts/figures.sh
. "$scripts/figures.sh"
# shellcheck source=tests/scripts/limits.sh
. "$scripts/limits.sh"
# shellcheck source=tests/scripts/sweeps.sh
. "$scripts/sweeps.sh"

all_parts=(explain driver demo examples mpi sanitize host kernels bench)
valued[--programs]=programs
read_arguments "$@"
bench=$programs/pmpiaccel-bench
passed=0 failed=0

# attempt NAME COMMAND...: one counted run. Its output goes to the file that $log then names.
attempt() {
  local name=$1 status=0
  log=$out/$name.log
  shift
  "$@" >"$log" 2>&1 || status=$?
  if ((status == 0)); then
    passed=$((passed + 1))
    echo "ok: $name"
    return
  fi
  failed=$((failed + 1))
  tail -n 20 "$log"
  if ((status == 124)); then status="124, out of time"; fi
  echo "FAILED: $name (status $status; see $log)"
}

# suite NAME COMMAND...
suite() {
  limit=$((limit * 6)) attempt "$1" within_limit "${@:2}"
  grep -a 'Synthesis:' "$log"
}

# measure NAME RANKS preload|bare [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]
# Rows from a job that ran out of time were checked all the same, so they are kept. They replace
# earlier ones for the same work, which lets the parts run one at a time.
measure() {
  attempt "$1" launch "${@:2}" --csv
  merge_rows "$log"
  note_first_call "$2" <"$log"
}

part_explain() { attempt explain launch 1 bare "$programs/pmpiaccel" explain; }

part_driver() {
  local where=()
  if $simulator; then where=(SIM_GPUS="$gpus" LD_LIBRARY_PATH="$programs/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"); fi
  suite driver env "${where[@]}" "$programs/tests/gpu/driver-suite"
}

part_demo() {
  attempt demo-preloaded launch 2 preload PMPIACCEL_REPORT=stderr "$programs/demo"
  attempt demo-linked launch 2 bare PMPIACCEL_REPORT=stderr "$programs/demo-linked"
}

# example NAME COMMAND...
example() {
  local ranks size=()
  if $quick || $simulator; then size=(16 2); fi
  for ranks in $rank_counts; do
    attempt "example-$1-$ranks" launch "$ranks" preload PMPIACCEL_REPORT=stderr "${@:2}" "${size[@]}"
    grep -a ' per step' "$log"
  done
}

part_examples() {
  local name python
  for name in training kfac sparse_gather fft; do example "$name" "$programs/examples/$name"; done
  if [[ -x $programs/examples/cg ]]; then example cg "$programs/examples/cg"; else
    echo "skipped: example-cg, because the build had no Fortran"
  fi
  if python=$(find_python 2>"$out/mpi4py.log"); then
    example power_method "$python" "$programs/examples/power_method.py"
  else
    echo "skipped: example-power_method, because there is no mpi4py for this MPI (see $out/mpi4py.log)"
  fi
}

part_mpi() {
  local where=(TEST_GPUS="$gpus")
  if $simulator; then where=(-u TEST_GPUS); fi
  suite mpi env "${where[@]}" "$programs/tests/mpi/mpi-suite"
}

# On the simulator, the jobs run without the tool.
part_sanitize() {
  local program tool route under=()
  if ! $simulator && ! program=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
    echo "skipped: sanitize, because there is no compute-sanitizer"
    return
  fi
  # initcheck doesn't see what another process writes through an IPC mapping.
  for tool in memcheck racecheck synccheck; do
    # The library expects some driver calls to fail, such as an export of memory from a pool.
    $simulator || under=("$program" --tool "$tool" --report-api-errors no --error-exitcode 1)
    for route in oneshot twoshot ring shared direct; do
      local calls=allreduce
      case $route in
        direct) calls=alltoallv-skewed ;;
        shared) calls=allreduce,alltoallv-skewed ;;
      esac
      local where=()
      if [[ $route == shared ]]; then where=(CUDA_VISIBLE_DEVICES="$(first_gpu)"); fi
      attempt "$tool-$route" launch 2 preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE="$route" "${where[@]}" \
        "${under[@]}" "$bench" --calls "$calls" --sizes 8,1000,256K --samples 2
    done
    if $simulator; then break; fi
  done
}

part_host() {
  local memory samples=2000
  if $quick; then samples=2; fi
  for memory in stack heap; do
    HYDRA_BINDING=core measure "host-$memory" 2 preload "$bench" --name pmpiaccel \
      --calls allreduce,pingpong,alltoallv-even --sizes 8 --type double --memory "$memory" \
      --init-cuda --pointer-query --against-pmpi --samples "$samples"
  done
}

part_kernels() { time_kernels; }

choose_machine
for part in "${parts[@]}"; do "part_$part"; done
show_targets
$has_nccl || machine+=", without NCCL"
echo "On $machine: $passed passed, $failed failed"
((failed == 0))
