# shellcheck shell=bash
# Sourced by bootstrap and machine.sh: starts MPI jobs on this machine's GPUs or on the simulator.
# $programs is the build folder, or its copy in an archive.
: "${programs:?}"

simulator=false
gpus=0
gpu_name=
limit=300 # seconds for one job

# Every job stays on this machine, so nothing needs a network interface but loopback.
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1
# Left to itself, a packed UCX would also load the modules of whichever UCX the host has.
export UCX_TLS=self,sm UCX_MODULES=cma

within_limit() { timeout --foreground --kill-after=10 "$limit" "$@" </dev/null; }

# describe_job RANKS preload|bare [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]: sets $job to its command.
describe_job() {
  local launcher=("$programs/start-ranks" -n "$1") wrapper=()
  if $simulator; then launcher=("$programs/simrun" -n "$1" --gpus "$gpus" --no-preload); fi
  if [[ $2 == preload ]]; then
    # shellcheck disable=SC2016 # each rank's shell expands these
    wrapper=(sh -c 'LD_PRELOAD=$0${LD_PRELOAD:+:$LD_PRELOAD} exec "$@"' "$programs/libpmpiaccel.so")
  fi
  job=("${launcher[@]}" "${wrapper[@]}" env "${@:3}")
}

# Takes describe_job's arguments.
launch() {
  local job
  describe_job "$@"
  within_limit "${job[@]}"
}

# Asks the driver, which honours CUDA_VISIBLE_DEVICES where nvidia-smi doesn't.
find_gpus() {
  local names
  names=$(launch 1 bare "$programs/pmpiaccel-bench" --list-gpus) || return
  gpus=$(wc -l <<<"$names")
  # shellcheck disable=SC2034 # for the script that sources this one
  gpu_name=${names%%$'\n'*}
}

# use_simulator GPUS
use_simulator() {
  simulator=true gpus=$1
  find_gpus
}
