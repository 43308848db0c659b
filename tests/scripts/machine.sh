# shellcheck shell=bash disable=SC2034,SC2154 # the variables are shared with the sourcing script
# Sourced by gpu-check and compare: their common options, and what they find out about the machine.
# They set $command_name, $scripts and $all_parts, and define usage.

refuse() {
  echo "$command_name: $*" >&2
  exit 2
}

[[ $scripts != *[[:space:]:]* ]] || refuse "LD_PRELOAD can't name \"$scripts\": move it to a plain path"
root=$(dirname "$scripts") # of the archive
programs=$root/build
# shellcheck source=tests/scripts/launch.sh
. "$scripts/launch.sh"

out=results rank_counts='2 4 8' quick=false nccl_folder='' has_nccl=true simulated_gpus=''
parts=()
# Each option's variable.
declare -A valued=([--out]=out [--ranks]=rank_counts [--limit]=limit [--nccl]=nccl_folder)
declare -A flags=([--quick]=quick)

require_numbers() {
  local number
  for number; do
    [[ $number =~ ^[1-9][0-9]*$ ]] || refuse "'$number' is not a whole number above zero"
  done
}

read_arguments() {
  while (($# > 0)); do
    case $1 in
      -h | --help) usage && exit ;;
      --simulator) simulated_gpus=2 ;;
      --simulator=?*) simulated_gpus=${1#*=} ;;
      *)
        if [[ -n $1 && -n ${valued[$1]:-} ]]; then
          (($# > 1)) || refuse "$1 needs a value"
          printf -v "${valued[$1]}" %s "$2"
          shift
        elif [[ -n $1 && -n ${flags[$1]:-} ]]; then
          printf -v "${flags[$1]}" true
        elif [[ $1 != *' '* && " ${all_parts[*]} " == *" $1 "* ]]; then
          parts+=("$1")
        else
          refuse "unknown argument '$1' (see --help)"
        fi
        ;;
    esac
    shift
  done
  ((${#parts[@]} > 0)) || parts=("${all_parts[@]}")
  rank_counts=${rank_counts//,/ }
  # shellcheck disable=SC2086 # lists of numbers
  require_numbers ${rank_counts:-''} "$limit" $simulated_gpus
  nccl_folder=${nccl_folder:+$(realpath -m "$nccl_folder")}
  [[ -z $nccl_folder || -e $nccl_folder/libnccl.so.2 ]] || refuse "no libnccl.so.2 in $nccl_folder"
  # The size at which the targets for large messages are set.
  large=$((64 << 20))
  if $quick; then large=$((64 << 10)); fi
}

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

# Prints a Python whose mpi4py is for the MPI of $programs.
find_python() {
  local python configured=''
  if [[ -f $programs/Makefile ]]; then configured=$(sed -n 's/^PYTHON_MPI4PY = //p' "$programs/Makefile"); fi
  python=${PYTHON_MPI4PY:-${configured:-python3}}
  within_limit "$python" -c 'import sys, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
vendor = MPI.get_vendor()[0]
assert (vendor == "Open MPI") == (sys.argv[1] == "openmpi"), "mpi4py is for " + vendor' \
    "$(sed -n "s/^family='\(.*\)'$/\1/p" "$programs/start-ranks")" >&2 &&
    echo "$python"
}

first_gpu() { cut -d, -f1 <<<"${CUDA_VISIBLE_DEVICES:-0}"; }

# use_packed_mpi FOLDER: in place of any that was in use. Its libraries go before the machine's,
# because NCCL's folder may hold another MPI or CUDA runtime.
use_packed_mpi() {
  programs=$1/build
  PATH=$1/bin:$machine_path
  export LD_LIBRARY_PATH=$1/lib:$programs${machine_libraries:+:$machine_libraries}
  if [[ -d $1/share/openmpi ]]; then export OPAL_PREFIX=$1 PRTE_PREFIX=$1 PMIX_PREFIX=$1; fi
}

# Sets $machine, which describes it, and $figures, its CSV.
choose_machine() {
  if [[ -z $simulated_gpus && -z $nccl_folder ]]; then nccl_folder=$(find_nccl) || has_nccl=false; fi
  if [[ -n $nccl_folder ]]; then export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl_folder; fi
  machine_path=$PATH machine_libraries=${LD_LIBRARY_PATH:-}
  if [[ -x $root/bin/mpiexec ]]; then use_packed_mpi "$root"; fi
  if [[ $simulated_gpus == 0 ]]; then
    simulator=true machine='HOST BUFFERS' figures=$out/host-not-figures.csv
  elif [[ -n $simulated_gpus ]]; then
    use_simulator "$simulated_gpus" || refuse "the simulator doesn't start"
    machine="the SIMULATOR ($gpus x $gpu_name)" figures=$out/simulator-not-figures.csv
  elif find_gpus; then
    machine="$gpus x $gpu_name" figures=$out/${gpus}x-${gpu_name//[^[:alnum:]]/-}.csv
  else
    echo "$command_name: this machine has no usable GPU, so nothing was checked." >&2
    echo "Use --simulator to rehearse, or './bootstrap $command_name --pack' for another host." >&2
    exit 1
  fi
  if $simulator; then
    echo "Rehearsing on $machine. No GPU is tested, and no time here is a GPU's."
  elif $has_nccl; then
    printf '%s\n' "Checking on $machine." "NCCL is $nccl_folder/libnccl.so.2"
  else
    echo "Checking on $machine."
    echo "This machine has no libnccl.so.2, so NCCL is NOT checked. Name its folder with --nccl."
  fi
  if $quick; then figures=${figures%.csv}-quick.csv; fi
  mkdir -p "$out" || exit
}
