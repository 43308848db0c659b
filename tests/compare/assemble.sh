#!/usr/bin/env bash
# assemble.sh ROOT BUILD [PEER PREFIX PEER-BUILD]...: makes ROOT anew, with all that the comparison runs.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
scripts=$here/../scripts
# shellcheck source=tests/scripts/archive.sh
. "$scripts/archive.sh"
root=$1 build=$2
shift 2

# add_peer NAME PREFIX BUILD. The launcher's parts and the modules that are opened late are named
# here, since ldd doesn't show them. Those for networks are left out.
add_peer() {
  local folder=$root/peers/$1 files=(bin/mpiexec 'lib/ucx/libuc[mt]_c[mu]*.so.0')
  case $1 in
    openmpi) files+=(bin/prte{,d,run} 'lib/openmpi/mca_*' 'lib/ucc/*.so' 'lib/pmix/*'
      share/{openmpi,pmix,prte} 'etc/*-mca-params.conf' etc/prte-default-hostfile) ;;
    mvapich) files+=(bin/hydra_pmi_proxy) ;;
  esac
  # simrun starts the MPI whose start-ranks is beside it, which is the last one added.
  add_programs "$folder" "$build" simrun sim
  add_programs "$folder" "$3" pmpiaccel-bench examples
  # shellcheck disable=SC2068 # the patterns are for PREFIX
  (cd "$2" && cp -RL --parents -t "$folder" ${files[@]})
  LD_LIBRARY_PATH=$2/lib add_libraries "$folder" "$3"
  ln -sr "$root/build/examples"/{kernels.fatbin,power_method.py} "$folder/build/examples"
}

rm -rf "$root"
add_our_build "$root" "$build"
add_libraries "$root" "$build"
mkdir "$root/compare"
cp "$here"/{compare,implementations,jobs,mps,parts,rounds}.sh "$root/compare"
ln -s compare/compare.sh "$root/run"
while (($# > 0)); do
  add_peer "$1" "$2" "$3"
  shift 3
done

# The peers have large libraries in common, and tar stores a file with several names once.
for file in "$root"/peers/mvapich/lib/*.so*; do
  twin=$root/peers/openmpi/lib/${file##*/}
  if cmp -s "$file" "$twin"; then ln -f "$twin" "$file"; fi
done
