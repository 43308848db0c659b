#!/usr/bin/env bash
# Times pmpiaccel and its peers in turn on this machine's GPUs. In an assembled folder this is `run`.
set -uo pipefail

usage() {
  cat <<'END'
Usage: ./bootstrap compare [OPTION...] [PART...]     in a checkout
       ./run [OPTION...] [PART...]                   in a packed archive

Parts (default: all, in this order, the most telling first):
  allreduce        Allreduce and Iallreduce of floats, 8 B to 16 MiB
  alltoallv        even, skewed and sparse Alltoallv, 8 B to 4 MiB for each peer
  allreduce-large  64 and 256 MiB
  limits           a copy, what is added to NCCL, overlap, the first call, the kernels in one launch
  examples         the time per step of training, fft and cg
  alltoallv-large  256 MiB from each rank
  double, odd      all five calls on doubles, and on odd numbers of floats
  double-large     Allreduce and Iallreduce of one double less than 256 MiB
  more-examples    kfac, sparse_gather, and power_method if $PYTHON_MPI4PY or python3 has mpi4py
  mps-allreduce, mps-alltoallv, mps-allreduce-large, mps-examples, mps-alltoallv-large, mps-double,
  mps-odd          the same under MPS, if that is installed
  trace            logs which of UCC's algorithms and of our routes ran

Rows are saved as they come, and the same command goes on where it stopped. The status is 1 if
pmpiaccel failed anywhere, otherwise 3 if a part ran out of time. A peer's failure is only recorded.

Options:
  --out DIR          where the CSV and the log go (default: build/compare, or results)
  --ranks "2 4"      job sizes (default: 2, 4 and 8), run on one GPU and, if there are enough, one each
  --limit SECONDS    a job with no new result for this long has hung (default: 30, and three times
                     that for large sizes and the examples)
  --seconds SECONDS  for each part, of which the last 10 are kept for ending it (default: 480)
  --again            measure anew what is already in the CSV
  --nccl DIR         the folder of libnccl.so.2 (default: the loader's path, then Python's packages)
  --quick            rehearse with two sizes and few samples
  --simulator[=GPUS] rehearse on the simulator (default: 2 GPUs)
  --host             rehearse on host buffers
END
}

command_name=compare
here=$(dirname "$(realpath "$0")")
scripts=$(dirname "$here")/scripts
# shellcheck source=tests/scripts/machine.sh
. "$scripts/machine.sh"
# shellcheck source=tests/scripts/figures.sh
. "$scripts/figures.sh"
# shellcheck source=tests/scripts/limits.sh
. "$scripts/limits.sh"
# shellcheck source=tests/compare/jobs.sh
. "$here/jobs.sh"
# shellcheck source=tests/compare/implementations.sh
. "$here/implementations.sh"
# shellcheck source=tests/compare/rounds.sh
. "$here/rounds.sh"
# shellcheck source=tests/compare/mps.sh
. "$here/mps.sh"
# shellcheck source=tests/compare/parts.sh
. "$here/parts.sh"

limit=30 part_seconds=480 again=false host=false
valued[--seconds]=part_seconds
flags+=([--again]=again [--host]=host)
read_arguments "$@"
require_numbers "$part_seconds"
((part_seconds > 10)) || refuse "--seconds must be more than 10"
if $host; then simulated_gpus=0; fi
[[ -x $root/bin/mpiexec ]] || refuse "start this with './bootstrap compare'"

scratch=$(mktemp -d)
trap 'end_job; stop_mps; rm -rf "$scratch"' EXIT
# Only the mps parts put a daemon there, so the others can't run under one that the machine has.
export CUDA_MPS_PIPE_DIRECTORY=$scratch/mps
ulimit -c 0

part_began=$SECONDS
choose_machine
# MVAPICH's launcher loads the driver too.
if $simulator; then machine_libraries+=${machine_libraries:+:}$programs/sim; fi
log=${figures%.csv}.log
gpu_label=${gpu_name:-host buffers}
if $simulator || $quick; then gpu_label="REHEARSAL on $gpu_label"; fi
build_id=$(cat "$programs"/{libpmpiaccel.so,pmpiaccel-bench} "$here/implementations.sh" | cksum)
machine_id=$(cat /proc/sys/kernel/random/boot_id <(uname -n && timeout 10 nvidia-smi -L 2>/dev/null) | cksum)
failed=0 unfinished=()

# run_part NAME
run_part() {
  local part=${1#mps-} mps=false label=$gpu_label limit=$limit deadline=$((part_began + part_seconds - 10))
  if [[ $1 == mps-* ]]; then mps=true label+=' with MPS'; fi
  if [[ $part =~ large|examples|limits ]]; then limit=$((3 * limit)); fi
  if $mps && ! has_mps; then
    echo "skipped: $1, because there is no $mps_control"
  elif "part_$part"; then
    echo "$1 is complete, after $((SECONDS - part_began)) s"
  else
    unfinished+=("$1")
    echo "$1 ran out of time, after $((SECONDS - part_began)) s"
  fi
}

for name in "${parts[@]}"; do
  read_figures
  run_part "$name"
  part_began=$SECONDS
done
merge_rows /dev/null
show_targets
echo "The jobs' output is in $log"
((${#unfinished[@]} == 0)) || echo "To go on, run these again without --again: ${unfinished[*]}"
if ((failed > 0)); then
  echo "On $machine: pmpiaccel FAILED in $failed of the rounds"
  exit 1
fi
((${#unfinished[@]} == 0)) || exit 3
