#!/usr/bin/env bash
# pack.sh BUILD FILE.tar.xz: packs gpu-check for a GPU host with no network, MPI or CUDA Toolkit.
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")
# shellcheck source=tests/scripts/archive.sh
. "$scripts/archive.sh"

check_archive_name "$2"
build=$(realpath "$1")
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
root=$staging/pmpiaccel-gpu-check

add_our_build "$root" "$build" demo demo-linked tests/mpi tests/gpu/driver-suite
cp "$scripts"/{gpu-check.sh,sweeps.sh} "$root/scripts"
ln -s scripts/gpu-check.sh "$root/run"
# The command itself: the file of that name in the build folder is libtool's wrapper.
cp "$build/.libs/pmpiaccel" "$root/build"
# The MPI suite reads the library's symbols with these.
cp -L "$(command -v nm)" "$(command -v readelf)" "$root/bin"
add_libraries "$root" "$build"
write_archive "$root" "$2"
