#!/usr/bin/env bash
# Runs the test suites and the benchmark on this machine's GPUs. In a packed archive this is `run`.
set -uo pipefail

usage() {
  cat <<'END'
Usage: ./bootstrap gpu-check [OPTION...] [PART...]     in a checkout
       ./run [OPTION...] [PART...]                     in a packed archive

Parts (default: all, in this order):
  driver   the suite of driver behaviour
  demo     the demo, preloaded and linked
  mpi      the MPI test suite
  host     what the library adds to calls on host buffers
  bench    device buffers: pmpiaccel on auto and on each route, staging by hand, NCCL by hand

Options:
  --out DIR          where logs and figures go (default: build/gpu-check, or results)
  --ranks "2 4"      job sizes for bench (default: 2, 4 and 8, up to the GPUs if there are several)
  --limit SECONDS    for each job of demo, host and bench (default: 300); a suite gets six times that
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
programs=$here/build out=results rank_counts='' job_limit=300 quick=false nccl_folder=''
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
    driver | demo | mpi | host | bench) parts+=("$1") ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown argument '$1' (see --help)" ;;
  esac
  shift
done
((${#parts[@]} > 0)) || parts=(driver demo mpi host bench)
for number in $rank_counts "$job_limit" $simulated_gpus; do
  [[ $number =~ ^[1-9][0-9]*$ ]] || refuse "'$number' is not a whole number above zero"
done
[[ -z $nccl_folder || -e $nccl_folder/libnccl.so.2 ]] || refuse "no libnccl.so.2 in $nccl_folder"

# shellcheck source=tests/scripts/launch.sh
. "$here/launch.sh"
limit=$job_limit
bench=$programs/pmpiaccel-bench
passed=0 failed=0 has_nccl=true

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

part_driver() {
  local where=()
  if $simulator; then where=(SIM_GPUS="$gpus" LD_LIBRARY_PATH="$programs/sim:${LD_LIBRARY_PATH:-}"); fi
  suite driver env "${where[@]}" "$programs/tests/gpu/driver-suite"
}

part_demo() {
  attempt demo-preloaded launch 2 preload PMPIACCEL_REPORT=stderr "$programs/demo"
  attempt demo-linked launch 2 bare PMPIACCEL_REPORT=stderr "$programs/demo-linked"
}

part_mpi() {
  local where=(TEST_GPUS="$gpus")
  if $simulator; then where=(-u TEST_GPUS); fi
  suite mpi env "${where[@]}" "$programs/tests/mpi/mpi-suite"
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

# sweep RANKS KIND CALLS LARGE-SIZES: times every implementation that can serve this job.
sweep() {
  local ranks=$1 name=bench-$2-$1 work=("$bench" --calls "$3") large=(--sizes "$4")
  if $quick; then
    work+=(--sizes 8 --samples 2) large=(--sizes 64K)
  else
    work+=(--sizes "8,64,1K,8K,64K,256K,1M")
  fi
  # Strict, so that no figure for a route is that of its fallback.
  force() {
    measure "$name-$1" "$ranks" preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE="$1" \
      "${work[@]}" "${large[@]}" --name "pmpiaccel-$1"
  }
  by_hand() {
    measure "$name-$2" "$ranks" bare "${work[@]}" "${large[@]}" --via "$1" --name "$2"
  }

  measure "$name-auto" "$ranks" preload PMPIACCEL_ROUTE=auto "${work[@]}" "${large[@]}" \
    --name pmpiaccel
  by_hand staging staged-by-hand
  force staged
  if $has_nccl && ((ranks <= gpus)); then
    by_hand nccl nccl-by-hand
    force nccl
  fi
  # Processes take turns on a GPU, so there each hop of a ring costs a time slice.
  if ((ranks > gpus)); then large=(); fi
  if [[ $2 == allreduce ]]; then force ring; fi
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

part_bench() {
  local ranks
  if [[ -z $rank_counts ]]; then
    for ranks in 2 4 8; do ((gpus > 1 && ranks > gpus)) || rank_counts+=" $ranks"; done
  fi
  for ranks in $rank_counts; do
    sweep "$ranks" allreduce allreduce,iallreduce 4M,16M,64M,256M
    sweep "$ranks" alltoallv alltoallv-even,alltoallv-skewed,alltoallv-sparse \
      "4M,$((256 * 1024 / ranks))K"
  done
  if $has_nccl && ((gpus == 1)); then check_nccl_on_one_gpu; fi
}

choose_machine
if $quick; then figures=${figures%.csv}-quick.csv; fi
mkdir -p "$out" || exit
for part in "${parts[@]}"; do "part_$part"; done
if [[ -f $figures ]]; then echo "The times are in $figures"; fi
$has_nccl || machine+=", without NCCL"
echo "On $machine: $passed passed, $failed failed"
((failed == 0))
