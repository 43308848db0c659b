# shellcheck shell=bash disable=SC2154 # the sourcing script sets $scripts
# Puts together folders that run on a GPU host with no network, MPI or CUDA Toolkit, and packs them.
# Such a folder has the programs in build/, their MPI's launcher in bin/, and what both load in lib/.

fail() {
  echo "pack: $*" >&2
  exit 1
}

# add_programs ROOT BUILD PATH...: they find each other by relative paths, so they keep BUILD's layout.
add_programs() (
  mkdir -p "$1"/{build,bin,lib/ucx}
  cd "$2" || exit
  find -L "${@:3}" -name .libs -prune -o -type f -executable -exec cp -L --parents -t "$1/build" {} +
  sed 's/^mpiexec=.*/mpiexec=mpiexec/' start-ranks >"$1/build/start-ranks"
  chmod +x "$1/build/start-ranks"
)

# add_our_build ROOT BUILD [PATH...]: the library, the benchmark, the examples, the simulator, MPICH
# and the scripts that drive them.
add_our_build() {
  local mpiexec
  add_programs "$1" "$2" simrun sim examples pmpiaccel-bench libpmpiaccel.so{,.0} \
    tests/gpu/single-launch "${@:3}"
  cp "$2"/examples/{kernels.fatbin,power_method.py} "$1/build/examples"
  mkdir "$1/scripts"
  cp "$scripts"/{figures.sh,launch.sh,limits.sh,machine.sh,targets.awk} "$1/scripts"

  mpiexec=$(realpath "$(sed -n 's/^MPIEXEC = //p' "$2/Makefile")")
  cp "$mpiexec" "$1/bin/mpiexec"
  cp "$(dirname "$mpiexec")/hydra_pmi_proxy" "$1/bin"
  # UCX opens its single-copy transport late, from a folder beside itself.
  cp -L "$(pkg-config --variable=libdir ucx)"/ucx/libuct_cma.so.0 "$1/lib/ucx"
}

# add_libraries ROOT BUILD: whatever ROOT's files load, except the project's own libraries and those
# that must be the host's: the driver, NCCL (too large), and the system's C and C++ runtimes, which
# the host's driver and NCCL use too.
add_libraries() {
  local name
  find "$1"/{build,bin,lib} -type f -exec sh -c 'ldd "$@" 2>/dev/null || true' sh {} + |
    awk -v build="$2/" -v root="$1/" \
      '$2 == "=>" && $3 ~ /^\// && index($3, build) != 1 && index($3, root) != 1 && !seen[$1]++ { print $3 }' |
    grep -Ev '^(/usr)?/lib.*/lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s)\.so|/lib(cuda|nccl|nvidia-ml)\.so' |
    xargs cp -L -t "$1/lib"
  # PyPI's mpi4py tells the MPI by libmpi.so. It then asks for MPICH's usual name, which Debian and
  # MVAPICH change.
  for name in libmpich.so.12 libmpi.so.{0,40}; do
    [[ -e $1/lib/$name ]] || continue
    ln -s "$name" "$1/lib/libmpi.so"
    [[ $name == *.40 ]] || ln -s "$name" "$1/lib/libmpi.so.12"
  done
  find "$1"/{build,bin,lib} -type f ! -name start-ranks ! -name '*.py' ! -name '*.fatbin' \
    -exec strip --strip-unneeded {} +
}

check_archive_name() {
  [[ $1 == *.tar.xz ]] || fail "the archive's name must end in .tar.xz"
  [[ -d $(dirname "$1") ]] || fail "there is no folder $(dirname "$1")"
}

# write_archive ROOT FILE.tar.xz
write_archive() {
  local bytes
  tar -C "$(dirname "$1")" --owner=0 --group=0 -cf - "$(basename "$1")" | xz --threads=0 -3 >"$2"
  bytes=$(stat --format=%s "$2")
  if ((bytes >= 64 << 20)); then
    rm "$2"
    fail "$2 would have $bytes bytes, which is not under 64 MiB"
  fi
  echo "Packed $2 ($(numfmt --to=iec-i --suffix=B "$bytes")). On the GPU host:"
  echo "  tar -xf $(basename "$2") && $(basename "$1")/run"
}
