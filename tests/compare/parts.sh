# shellcheck shell=bash disable=SC2034,SC2154 # the variables are shared with compare.sh's other files
# What each part measures. A part fails only when its time runs out.

all_parts=(allreduce alltoallv allreduce-large limits examples alltoallv-large double odd double-large
  more-examples mps-{allreduce,alltoallv,allreduce-large,examples,alltoallv-large,double,odd} trace)

reductions='allreduce iallreduce'
exchanges='alltoallv-even alltoallv-skewed alltoallv-sparse'
kib=1024 mib=1048576
small="8 64 $kib $((8 * kib)) $((64 * kib)) $((256 * kib)) $mib $((4 * mib))"
type_suffix='' call_suffix=''

# contestants [ROUTE...]: the peers and ours, with those routes forced too.
contestants() {
  local name
  for name in "${implementations[@]}"; do
    if [[ $name != pmpiaccel-* || " $* " == *" ${name#*-} "* ]]; then echo "$name"; fi
  done
}

on_first_gpu() {
  local used=$((gpus > 0))
  CUDA_VISIBLE_DEVICES=$(first_gpu) "$@"
}

# each_job_size COMMAND...: on the first GPU, and then with a GPU for each rank if there are enough.
each_job_size() {
  local ranks used
  for ranks in $rank_counts; do on_first_gpu "$@" || return; done
  for ranks in $rank_counts; do
    used=$ranks
    if ! $mps && ((ranks > 1 && ranks <= gpus)); then "$@" || return; fi
  done
}

# calls_round TYPE CALLS SIZES [ROUTE...]
calls_round() {
  local sizes=$3 bench_options=(--type "$1" --seconds 0.1) type_suffix='' call_suffix
  if [[ $1 != float ]]; then type_suffix=/$1; fi
  call_suffix=$type_suffix
  if $host; then bench_options+=(--memory heap) call_suffix=/heap$type_suffix; fi
  if $quick; then
    bench_options+=(--samples 2) sizes=$(cut -d' ' -f1,2 <<<"$sizes")
  elif [[ $part == *-large ]]; then
    bench_options+=(--samples 3)
  fi
  round "$part" "$(contestants "${@:4}")" time_calls "$2" "$sizes"
}

allreduce_round() {
  local routes=()
  if ((used == ranks)); then routes=(nccl); fi
  calls_round float "$reductions" "$small $((16 * mib))" "${routes[@]}"
}

# A rank sends four times $large in all.
large_alltoallv_round() { calls_round float "$exchanges" "$((4 * (large / ranks)))"; }

part_allreduce() { each_job_size allreduce_round; }
part_alltoallv() { each_job_size calls_round float "$exchanges" "$small"; }
part_allreduce-large() { each_job_size calls_round float "$reductions" "$large $((4 * large))" staged; }
part_alltoallv-large() { each_job_size large_alltoallv_round; }
part_double() {
  each_job_size calls_round double "$reductions $exchanges" "8 $((251 * 8)) $((64 * kib)) $((4 * mib))"
}
part_odd() {
  each_job_size calls_round float "$reductions $exchanges" "12 $((751 * 4)) $((25013 * 4)) $((750019 * 4))"
}
part_double-large() { each_job_size calls_round double "$reductions" "$((4 * large - 8))"; }

# For limits.sh. Its jobs can't be taken up half way, so a failure is that of all their other rows.
measure() {
  local wanted=("${keys[@]}") started
  watch_job take_row "${@:2}" --csv || return
  fill "$outcome" "${keys[@]}"
}

# limit_round COMMAND KEY...
limit_round() {
  local who=pmpiaccel keys=("${@:2}")
  begin_round "${1#time_}" "${keys[@]}"
  if ! $host && lacking "${keys[@]}" >/dev/null; then "$1" "$ranks" || return; fi
  fill missing "${keys[@]}"
  summarise "${keys[@]}"
}

limit_rounds() {
  local ranks=1 keys kernel
  limit_round time_copy "$(keys_of cuda copy "$((4 * large))")" || return
  # One rank is all that NCCL surely takes on one GPU, and shows what the library adds to its calls.
  local bench_options=()
  if $quick; then bench_options=(--samples 2); fi
  round nccl 'nccl-by-hand pmpiaccel-nccl' time_calls allreduce 8 || return
  for ranks in $rank_counts; do
    mapfile -t keys < <(keys_of pmpiaccel 'iallreduce:alone iallreduce:work iallreduce:both' "$large")
    limit_round time_overlap "${keys[@]}" || return
    limit_round time_first_call "$(keys_of pmpiaccel allreduce:first "$large")" || return
  done
  for ranks in $(kernel_ranks); do
    mapfile -t keys < <(for kernel in oneshot twoshot ring; do
      keys_of "$kernel" 'single-launch single-launch:empty single-launch:limit' "$kib $large"
    done)
    rank_counts=$ranks limit_round time_kernels "${keys[@]}" || return
  done
}

part_limits() { on_first_gpu limit_rounds; }

take_step_time() { [[ $1 =~ :\ +([0-9.]+)\ ms\ per\ step ]] && step_times+=("${BASH_REMATCH[1]}"); }

# time_examples example:NAME...: a program with several modes gets their mean.
time_examples() {
  local call key command step_times size
  ! $host || return 0
  for call in $1; do
    key=$(keys_of "$who" "$call" 0) step_times=() command=("${mpi_of[$who]}/build/examples/${call#*:}")
    lacking "$key" >/dev/null || continue
    case ${call#*:} in
      kfac) size=(64 20) ;; # for each of nine modes
      fft) size=(64 100) ;;
      sparse_gather) size=(100000 100) ;;
      *) size=(256 100) ;;
    esac
    if $quick || $simulator; then size=(16 2); fi
    if [[ $call == *:power_method ]]; then
      ((SECONDS < deadline)) || return
      command=("$(use_packed_mpi "${mpi_of[$who]}" && limit=8 find_python 2>>"$log")" "${command[0]}.py")
    fi
    command -v "${command[0]}" >/dev/null || continue
    run_as_who take_step_time "${command[@]}" "${size[@]}" || return
    if [[ $outcome == missing ]] && ((${#step_times[@]} > 0)); then
      outcome=$(printf '%s\n' "${step_times[@]}" | awk '{ sum += $1 } END { printf "%.4f", 1000 * sum / NR }')
    fi
    record "$key" "$outcome"
  done
}

# The examples pass device pointers to MPI, so nothing that works by hand can run them.
examples_round() {
  local name names=''
  for name in $(contestants); do
    if [[ ${how_of[$name]} =~ ^(mpi|preload)$ ]]; then names+=" $name"; fi
  done
  round "$part" "$names" time_examples "${*/#/example:}" 0
}

part_examples() { each_job_size examples_round training fft cg; }
part_more-examples() { each_job_size examples_round kfac sparse_gather power_method; }

# Tracing would spoil the times, so it has jobs of its own, whose output stays in the log.
trace_round() {
  local who ranks=${rank_counts%% *} options=(--sizes '8,1M' --samples 1 --batch 1)
  if $host; then options+=(--memory heap); fi
  for who in openmpi-ucc pmpiaccel; do
    can_run || continue
    run_as_who false UCC_COLL_TRACE=info PMPIACCEL_REPORT=stderr "${mpi_of[$who]}/build/pmpiaccel-bench" \
      "${options[@]}" || return
    echo "  $who: ${outcome/missing/traced}, see $log"
  done
}

part_trace() { on_first_gpu trace_round; }
