# shellcheck shell=bash disable=SC2154 # machine.sh sets the variables
# Sourced by gpu-check and compare: the jobs for the targets that need no peer. Each script has its own
#   measure NAME RANKS preload|bare [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]

few_samples_if_quick() { if $quick; then echo --samples=2; fi; }

time_copy() {
  measure copy 1 bare "$programs/pmpiaccel-bench" --name cuda --calls copy --sizes "$((4 * large))" --samples 9
}

# time_ours NAME RANKS ARGUMENT...
time_ours() {
  # shellcheck disable=SC2046 # one word or none
  measure "$1" "$2" preload PMPIACCEL_ROUTE=auto "$programs/pmpiaccel-bench" --name pmpiaccel \
    --sizes "$large" $(few_samples_if_quick) "${@:3}"
}

time_overlap() { time_ours "overlap-$1" "$1" --calls iallreduce --overlap; }
time_first_call() { time_ours "first-call-$1" "$1" --calls allreduce --first-call; }

# The job sizes that fit in one launch.
kernel_ranks() { tr ' ' '\n' <<<"$rank_counts" | grep -x '[2-8]'; }

time_kernels() {
  local ranks
  ranks=$(kernel_ranks | paste -sd,)
  [[ -n $ranks ]] || return 0
  # The simulator's GPU must hold a block for each rank.
  # shellcheck disable=SC2046 # one word or none
  SIM_SMS=8 measure kernels 1 bare "$programs/tests/gpu/single-launch" --ranks "$ranks" \
    --sizes "1K,$large" --copy "$((4 * large))" $(few_samples_if_quick)
}
