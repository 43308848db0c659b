#!/usr/bin/env bash
# profile-routes.sh BUILD [PATTERN]: the instructions that rank 0 spends on a warm call of each route,
# by callgrind, on a driver and an NCCL that do nothing. The profiles stay in BUILD/profiles.
set -euo pipefail
cd "$1"
pattern=${2:-}
sizes=(100 37004 3000012)
samples=5 # as in warm_calls.cpp
mkdir -p profiles

# profile ROUTE CALL RANKS GPUS NODES
profile() {
  local name=$1-$2-$3-ranks-$4-gpus-$5-nodes size
  [[ $name =~ $pattern ]] || return 0
  local program=(tests/latency/warm-calls "$4" "$2" "${sizes[@]}")
  local settings=(env "LD_PRELOAD=$PWD/libpmpiaccel.so" "LD_LIBRARY_PATH=$PWD/tests/latency"
    "PMPIACCEL_ROUTE=$1" PMPIACCEL_STRICT=1 "MPIR_CVAR_NUM_CLIQUES=$5" MPIR_CVAR_CLIQUES_BY_BLOCK=1
    "PMPIACCEL_THREAD_MULTIPLE=$(($5 > 1))" HWLOC_COMPONENTS=-x86)
  ./start-ranks -n 1 "${settings[@]}" valgrind --log-file=profiles/log --tool=callgrind --fair-sched=yes \
    --toggle-collect=profiled --dump-after=profiled "--callgrind-out-file=profiles/$name" \
    "${program[@]}" : -n $(($3 - 1)) "${settings[@]}" "${program[@]}" </dev/null
  printf '%-13s %-15s %5s %5s %5s' "$@"
  for size in "${!sizes[@]}"; do
    # The least has the fewest polls in it.
    printf ' %9s' "$(seq -f "profiles/$name.%g" $((size * samples + 1)) $(((size + 1) * samples)) |
      xargs sed -n 's/^totals: //p' | sort -n | sed -n 1p)"
  done
  echo
}

printf '%-13s %-15s %5s %5s %5s %9s %9s %9s\n' route call ranks GPUs nodes "${sizes[@]}"
for ranks in 3 7; do
  for route in oneshot twoshot ring nccl staged; do profile $route allreduce $ranks $ranks 1; done
  for route in direct nccl staged; do profile $route alltoallv $ranks $ranks 1; done
  for route in direct nccl; do profile $route allgather $ranks $ranks 1; done
  for route in twoshot nccl; do profile $route reduce_scatter $ranks $ranks 1; done
  for call in allreduce alltoallv allgather reduce_scatter; do profile shared $call $ranks 1 1; done
  for call in allreduce alltoallv; do profile hierarchical $call $ranks 2 1; done
  for route in nccl hierarchical bcube netring; do profile $route allreduce $ranks $ranks 2; done
  for route in nccl hierarchical; do profile $route alltoallv $ranks $ranks 2; done
done
