# shellcheck shell=bash disable=SC2154 # gpu-check.sh and machine.sh set the variables
# Sourced by gpu-check: its part `bench`, which times each route and each call.

# sweep RANKS GPUS KIND CALLS LARGE-SIZES: times every implementation that can serve this job.
sweep() {
  local ranks=$1 name=bench-$3-$1-on-$2 work=("$bench" --calls "$4") big=(--sizes "$5") route
  if $quick; then
    work+=(--sizes 8 --samples 2) big=(--sizes "$large")
  else
    work+=(--sizes "8,64,1K,8K,64K,256K,1M")
  fi
  # Strict, so that no figure for a route is that of its fallback.
  force() {
    measure "$name-$1" "$ranks" preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE="$1" \
      "${work[@]}" "${big[@]}" --name "pmpiaccel-$1"
  }
  by_hand() {
    measure "$name-$2" "$ranks" bare "${work[@]}" "${big[@]}" --via "$1" --name "$2"
  }

  if $has_nccl && ((ranks == $2)); then
    by_hand nccl nccl-by-hand
    force nccl
  fi
  ((ranks > 1)) || return 0
  measure "$name-auto" "$ranks" preload PMPIACCEL_ROUTE=auto "${work[@]}" "${big[@]}" \
    --name pmpiaccel
  by_hand staging staged-by-hand
  force staged
  if (($2 == 1)); then
    force shared
    # Processes take turns on a GPU, so there each wait for a peer costs a time slice.
    big=()
  fi
  if [[ $3 == alltoallv ]]; then force direct; else
    for route in oneshot twoshot ring; do force "$route"; done
  fi
}

# other_calls RANKS GPUS: all that the sweeps leave out, at one small and one large size.
other_calls() {
  local calls name=bench-others-$1-on-$2 work=("$bench" --sizes "8,4M" --seconds 0.1)
  if $quick; then work=("$bench" --sizes "8,$large" --samples 2); fi
  calls=$(launch 1 bare "$bench" --list-calls | grep -Ev '^(i?(allreduce|alltoallv)|copy)')
  measure "$name-auto" "$1" preload PMPIACCEL_ROUTE=auto "${work[@]}" --name pmpiaccel \
    --calls "$(paste -sd, <<<"$calls")"
  # MPICH 4.0 itself gets these three wrong.
  measure "$name-staged-by-hand" "$1" bare "${work[@]}" --via staging --name staged-by-hand \
    --calls "$(grep -Evx '(gather|allgather|scatter)-init' <<<"$calls" | paste -sd,)"
}

# sweeps RANKS GPUS
sweeps() {
  if (($1 > 1)); then other_calls "$1" "$2"; fi
  sweep "$1" "$2" allreduce allreduce,iallreduce,allreduce-init 4M,16M,64M,256M
  sweep "$1" "$2" alltoallv \
    alltoallv-even,alltoallv-skewed,alltoallv-sparse,ialltoallv,alltoallv-init \
    "4M,$((256 * 1024 / $1))K"
}

# NCCL refuses two ranks on a GPU unless each seems to be on a host of its own. It then uses
# sockets, so this checks results and keeps no figure.
check_nccl_on_one_gpu() {
  # shellcheck disable=SC2016 # each rank's shell expands these
  local work=(sh -c 'NCCL_HOSTID=rank-$PMI_RANK exec "$@"' sh "$bench" --sizes "8,1000,1M" --samples 2
    --calls "allreduce,iallreduce,alltoallv-even,alltoallv-skewed,alltoallv-sparse")
  attempt results-only-nccl-by-hand launch 2 bare "${work[@]}" --via nccl
  attempt results-only-nccl launch 2 preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE=nccl "${work[@]}"
}

bench_one_gpu() {
  local first
  first=$(first_gpu)
  local -x CUDA_VISIBLE_DEVICES=$first
  local ranks
  time_copy
  for ranks in $rank_counts; do
    sweeps "$ranks" 1
    time_overlap "$ranks"
    time_first_call "$ranks"
  done
}

part_bench() {
  local ranks
  bench_one_gpu
  for ranks in $rank_counts; do
    if ((ranks > 1 && ranks <= gpus)); then sweeps "$ranks" "$ranks"; fi
  done
  if $has_nccl && ((gpus == 1)); then
    # One rank is all that NCCL takes here, and enough to see what the library adds to its calls.
    sweep 1 1 allreduce allreduce 4M
    check_nccl_on_one_gpu
  fi
}
