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

refuse() {
  echo "gpu-check: $*" >&2
  exit 2
}

here=$(dirname "$(realpath "$0")")
[[ $here != *[[:space:]:]* ]] || refuse "LD_PRELOAD can't name \"$here\": move it to a plain path"
programs=$here/build out=results rank_counts='2 4 8' job_limit=300 quick=false nccl_folder=''
simulated_gpus=''
parts=()
while (($# > 0)); do
  case $1 in
    --programs | --out | --ranks | --limit | --nccl) (($# > 1)) || refuse "$1 needs a value" ;;&
    --programs) programs=$2 && shift ;;
    --out) out=$2 && shift ;;
    --ranks) rank_counts=${2//,/ } && shift ;;
    --limit) job_limit=$2 && shift ;;
    --nccl) nccl_folder=$(realpath -m "$2") && shift ;;
    --quick) quick=true ;;
    --simulator) simulated_gpus=2 ;;
    --simulator=?*) simulated_gpus=${1#*=} ;;
    explain | driver | demo | examples | mpi | sanitize | host | kernels | bench) parts+=("$1") ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown argument '$1' (see --help)" ;;
  esac
  shift
done
((${#parts[@]} > 0)) || parts=(explain driver demo examples mpi sanitize host kernels bench)
for number in $rank_counts "$job_limit" $simulated_gpus; do
  [[ $number =~ ^[1-9][0-9]*$ ]] || refuse "'$number' is not a whole number above zero"
done
[[ -z $nccl_folder || -e $nccl_folder/libnccl.so.2 ]] || refuse "no libnccl.so.2 in $nccl_folder"

# shellcheck source=tests/scripts/launch.sh
. "$here/launch.sh"
limit=$job_limit
bench=$programs/pmpiaccel-bench
passed=0 failed=0 has_nccl=true
# The size at which the targets for large messages are set.
large=$((64 << 20))
if $quick; then large=$((64 << 10)); fi

add_library_folder() { export LD_LIBRARY_PATH=$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; }

# Prints the folder of the first libnccl.so.2 that the loader or PyTorch would find.
find_nccl() {
  local folder
  while read -r folder; do
    [[ -e $folder/libnccl.so.2 ]] && echo "$folder" && return
  done < <(
    tr : '\n' <<<"${LD_LIBRARY_PATH:-}"
    PATH=$PATH:/sbin ldconfig -p | sed -n 's|.* => \(.*\)/libnccl\.so\.2$|\1|p'
    python3 -m site 2>/dev/null | sed -n "s|^ *'\(.*\)',$|\1/nvidia/nccl/lib|p"
  )
  return 1
}

choose_machine() {
  if [[ -z $simulated_gpus && -z $nccl_folder ]]; then nccl_folder=$(find_nccl) || has_nccl=false; fi
  if [[ -x $here/bin/mpiexec ]]; then
    PATH=$here/bin:$PATH
    add_library_folder "$here/lib:$programs"
  fi
  if [[ -n $simulated_gpus ]]; then
    use_simulator "$simulated_gpus" || refuse "the simulator doesn't start"
    machine="the SIMULATOR ($gpus x $gpu_name)" figures=$out/simulator-not-figures.csv
    echo "Rehearsing on $machine. No GPU is tested, and no time here is a GPU's."
    return
  fi
  if ! find_gpus; then
    echo "gpu-check: this machine has no usable GPU, so nothing was checked." >&2
    echo "Use --simulator to rehearse, or './bootstrap gpu-check --pack' for another host." >&2
    exit 1
  fi
  machine="$gpus x $gpu_name" figures=$out/${gpus}x-${gpu_name//[^[:alnum:]]/-}.csv
  echo "Checking on $machine."
  if $has_nccl; then
    echo "NCCL is $nccl_folder/libnccl.so.2"
    # Behind the packed libraries, because this folder may hold another MPI or CUDA runtime.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl_folder
  else
    echo "This machine has no libnccl.so.2, so NCCL is NOT checked. Name its folder with --nccl."
  fi
}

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
  limit=$((job_limit * 6)) attempt "$1" within_limit "${@:2}"
  grep -a 'Synthesis:' "$log"
}

# measure NAME RANKS preload|bare [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]
# Rows from a job that ran out of time were checked all the same, so they are kept. They replace
# earlier ones for the same work, which lets the parts run one at a time.
measure() {
  attempt "$1" launch "${@:2}" --csv
  touch "$figures"
  {
    echo gpu,gpus,ranks,call,bytes,implementation,microseconds
    grep -ahE '^[^,]+(,[0-9]+){2},[^,]+,[0-9]+,[^,]+,[0-9.]+$' "$log" "$figures" |
      sort --stable --unique -t, -k1,1 -k2,2n -k3,3n -k4,4 -k5,5n -k6,6
  } >"$figures.new"
  mv "$figures.new" "$figures"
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

# Prints a Python whose mpi4py is for our MPI.
find_python() {
  local python configured=''
  if [[ -f $programs/Makefile ]]; then configured=$(sed -n 's/^PYTHON_MPI4PY = //p' "$programs/Makefile"); fi
  python=${PYTHON_MPI4PY:-${configured:-python3}}
  within_limit "$python" -c 'import sys, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
vendor = MPI.get_vendor()[0]
assert (vendor == "Open MPI") == (sys.argv[1] == "openmpi"), "mpi4py is for " + vendor' \
    "$(sed -n "s/^family='\(.*\)'$/\1/p" "$programs/start-ranks")" >"$out/mpi4py.log" 2>&1 &&
    echo "$python"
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
  if python=$(find_python); then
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

first_gpu() { cut -d, -f1 <<<"${CUDA_VISIBLE_DEVICES:-0}"; }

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

part_kernels() {
  local ranks options=()
  # shellcheck disable=SC2086 # one number on each line
  ranks=$(printf '%s\n' $rank_counts | grep -x '[2-8]' | paste -sd,)
  [[ -n $ranks ]] || return 0
  if $quick; then options=(--samples 2); fi
  # The simulator's GPU must hold a block for each rank.
  SIM_SMS=8 measure kernels 1 bare "$programs/tests/gpu/single-launch" --ranks "$ranks" \
    --sizes "1K,$large" --copy "$((4 * large))" "${options[@]}"
}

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
  local ranks ours=(preload PMPIACCEL_ROUTE=auto "$bench" --name pmpiaccel --sizes "$large")
  if $quick; then ours+=(--samples 2); fi
  measure copy 1 bare "$bench" --name cuda --calls copy --sizes "$((4 * large))" --samples 9
  for ranks in $rank_counts; do
    sweeps "$ranks" 1
    measure "overlap-$ranks" "$ranks" "${ours[@]}" --calls iallreduce --overlap
    measure "first-call-$ranks" "$ranks" "${ours[@]}" --calls allreduce --first-call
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

show_targets() {
  local ranks first_mib='' simulated=0
  for ranks in $rank_counts; do
    [[ -f $out/first-call-$ranks.log ]] || continue
    first_mib+=" $(sed -n "s/^# \(.*\) MiB of device memory.*/$ranks:\1/p" "$out/first-call-$ranks.log")"
  done
  echo
  if $simulator; then
    simulated=1
    echo "The SIMULATOR's numbers are meaningless: this only shows that the table gets filled."
  fi
  awk -v large="$large" -v first_mib="$first_mib" -v simulated="$simulated" \
    -f "$here/targets.awk" "$figures" | tee "$out/targets.txt"
  echo
}

choose_machine
if $quick; then figures=${figures%.csv}-quick.csv; fi
mkdir -p "$out" || exit
for part in "${parts[@]}"; do "part_$part"; done
if [[ -f $figures ]]; then
  show_targets
  echo "The times are in $figures"
fi
$has_nccl || machine+=", without NCCL"
echo "On $machine: $passed passed, $failed failed"
((failed == 0))
