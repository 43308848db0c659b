#!/usr/bin/env bash
# Stands for the benchmark, an example, a launcher or MPS's daemon, by the name it is started under.
# $FAULTS has words PATTERN=FAULT, and a pattern matches `start`, CALL:BYTES or an example's name.
# What it does is noted in the folder $NOTES.
set -fu

# suffer WORK
suffer() {
  local fault
  for fault in ${FAULTS:-}; do
    # shellcheck disable=SC2053 # a pattern
    [[ $1 == ${fault%=*} ]] || continue
    case ${fault#*=} in
      crash) kill -SEGV $$ ;;
      wrong) echo "pmpiaccel-bench: wrong result from $1" >&2 && exit 1 ;;
      inexact) echo "$1: 1.000 ms per step, error 1.0e+00, WRONG" && exit 1 ;;
      quit) exit 0 ;;
      stall) [[ ! -e $NOTES/stall ]] || exec sleep 60 ;;
      hang)
        echo $$ >>"$NOTES/hung"
        trap '' TERM
        for _ in {1..300}; do echo 'still here' && sleep 0.2; done
        ;;
    esac
  done
}

bench() {
  local call bytes name=mpi calls sizes
  while (($# > 0)); do
    case $1 in
      --list-gpus) echo 'Mock GPU' && exit ;;
      --name) name=$2 ;;
      --calls) calls=$2 ;;
      --sizes) sizes=$2 ;;
    esac
    shift
  done
  suffer start
  if [[ -e $CUDA_MPS_PIPE_DIRECTORY/control ]]; then echo 1 >"$CUDA_MPS_PIPE_DIRECTORY/server"; fi
  echo gpu,gpus,ranks,call,bytes,implementation,microseconds
  for call in ${calls//,/ }; do
    for bytes in ${sizes//,/ }; do
      suffer "$call:$bytes"
      echo "Mock GPU,1,$MOCK_RANKS,$call,$bytes,$name,${MICROSECONDS:-1}.0"
    done
  done
}

mps_control() {
  if [[ ${1:-} == -f ]]; then
    echo $$ >>"$NOTES/daemons"
    [[ ! -e $NOTES/broken-mps ]] || exit 1
    touch "$CUDA_MPS_PIPE_DIRECTORY/control"
    exec sleep 60
  fi
  if [[ $(cat) == get_server_list ]]; then cat "$CUDA_MPS_PIPE_DIRECTORY/server"; fi
}

case ${0##*/} in
  pmpiaccel-bench) bench "$@" ;;
  nvidia-cuda-mps-control) mps_control "$@" ;;
  # Like Hydra's, this rank is out of reach of a signal to the launcher's process group.
  start-ranks) MOCK_RANKS=$2 setsid --wait "${@:3}" ;;
  *) suffer "${0##*/}" && printf 'a mode: %s ms per step, error 0.0e+00, correct\n' 1.000 2.000 ;;
esac
