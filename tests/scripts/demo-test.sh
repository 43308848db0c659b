#!/usr/bin/env bash
# The demo, on the simulator: it crashes on the bare MPI, and is right with the library.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"

ulimit -c 0
export PMPIACCEL_REPORT=stderr

was_right() { has_lines 0 9 'correct on all ranks'; }

crashed() { ((status != 0)) && cat "$scratch/out" "$scratch/err" | grep -q 'Segmentation fault'; }

gpu_routes=(MPI_{A,Ia}llreduce={oneshot,twoshot,nccl} MPI_Alltoallv=direct)

run ./simrun -n 2 --no-preload ./demo
expect "crashes without the library" crashed

run ./simrun -n 4 ./demo
expect "right when preloaded" was_right
expect "a route for each size when preloaded" took "${gpu_routes[@]}"

run ./simrun -n 3 --no-preload ./demo-linked
expect "right when linked" was_right
expect "a route for each size when linked" took "${gpu_routes[@]}"

run ./simrun -n 2 --gpus 1 ./demo
expect "right on a shared GPU" was_right
expect "shared on a shared GPU" took MPI_{Allreduce,Iallreduce,Alltoallv}=shared

finish
