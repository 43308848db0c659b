# shellcheck shell=bash
# Sourced by `./bootstrap compare`: installs the peers' MPIs, and builds the programs for each.
: "${top:?}" "${build:?}" "${scripts:?}"

# install_peer openmpi|mvapich PREFIX
install_peer() {
  local packages=('mvapich=4.1=*cuda*') major
  [[ ! -f $2/installed ]] || return 0
  if [[ $1 == openmpi ]]; then
    # Without a version, UCX and UCC may each be built for another CUDA.
    major=$(cuda_major)
    packages=(openmpi=5.0 ucc cuda-cudart "cuda-version=$major")
  fi
  command -v micromamba >/dev/null || fail "the peers' MPIs need micromamba"
  step "Installing ${packages[*]} in $2" micromamba create --yes --prefix "$2" \
    --override-channels --channel conda-forge "${packages[@]}"
  touch "$2/installed"
}

# build_peer NAME PREFIX: with the optimisation that our own programs have.
# shellcheck disable=SC2030,SC2034 # for bootstrap's functions, in this subshell
build_peer() (
  mpi=$2
  options=("--with-mpi=$mpi" "CXXFLAGS=$(sed -n 's/^CXXFLAGS = //p' "$build/Makefile")")
  # MVAPICH names the driver, which this machine may lack.
  options+=('LDFLAGS=-Wl,--allow-shlib-undefined')
  build=$top/build-peer-$1 log=$build/bootstrap.log
  mkdir -p "$build"
  echo "The benchmark and the examples for $1:"
  compile compared-programs
)

# compare --pack FILE.tar.xz | compare [ARGUMENT...]
# shellcheck disable=SC2031 # only build_peer's subshell changes $build
compare() {
  local name prefix peers=() root=$build/pmpiaccel-compare
  [[ " $* " != *" --help "* ]] || exec "$top/tests/compare/compare.sh" --help
  [[ ${1:-} != --pack ]] || (($# == 2)) || bad_usage
  prepare xz-utils:xz
  compile
  for name in openmpi mvapich; do
    prefix=$top/build-mpis/peer-$name
    if (install_peer "$name" "$prefix"); then
      build_peer "$name" "$prefix"
      peers+=("$name" "$prefix" "$top/build-peer-$name")
    else
      echo "Going on without $name, whose rows will say 'missing'."
    fi
  done
  step "Assembling $root" "$top/tests/compare/assemble.sh" "$root" "$build" "${peers[@]}"
  if [[ ${1:-} == --pack ]]; then
    # shellcheck source=tests/scripts/archive.sh
    . "$scripts/archive.sh"
    check_archive_name "$2"
    write_archive "$root" "$2"
  else
    exec "$root/run" --out "$build/compare" "$@"
  fi
}
