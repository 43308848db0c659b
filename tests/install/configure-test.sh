#!/usr/bin/env bash
# configure-test.sh BUILD: configure's options, with stand-ins for the layouts that clusters have.
set -u
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"

# A source folder that is configured in place can't be configured elsewhere too.
mkdir -p "$scratch"/{source,build}
git -C "$top" ls-files -z | env -C "$top" xargs -0 cp -a --parents -t "$scratch/source" \
  configure Makefile.in aclocal.m4 build-aux
cd "$scratch/build" || exit
configure() { configure_with ../source/configure "$@"; }

# script FILE COMMAND
script() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

configure --with-gpu-arch=80,61
expect "an architecture that is too old is refused" ended_with 1 err "can't compile for 61\..*choose from .* 80 "
configure --with-gpu-arch=hopper
expect "an unknown architecture is refused" ended_with 1 err "can't compile for hopper"
configure --with-nccl="$scratch"
expect "a folder without NCCL is refused" ended_with 1 err "there is no $scratch/include/nccl.h"

PKG_CONFIG_LIBDIR=$scratch PKG_CONFIG_PATH='' configure NVCC= --with-cuda="$scratch" --with-mpi=nameless --with-hwloc=
for missing in 'nvcc .*cuda-toolkit' 'nameless was not found.*libmpich-dev' 'hwloc .*libhwloc-dev'; do
  expect "one run names all that is missing: $missing" ended_with 1 err "$missing"
done

mpicc="echo cc $(configured MPI_CFLAGS) -L$scratch/mpi/lib $(configured MPI_LIBS) -lnowhere"
script "$scratch/mpi/bin/mpicc" "$mpicc"
script "$scratch/sdk/compilers/bin/nvcc" "exec $(configured NVCC) \"\$@\""
mkdir -p "$scratch"/nccl/{include,lib64}
printf '#define NCCL_%s\n' 'MAJOR 2' 'MINOR 14' 'PATCH 3' >"$scratch/nccl/include/nccl.h"
touch "$scratch/nccl/lib64/libnccl.so.2"
configure NVCC= --with-cuda="$scratch/sdk" --with-mpi="$scratch/mpi/" --with-nccl=../nccl \
  --with-gpu-arch='SM_90, 8.0;compute_86 9.0a'
expect "a prefix with only mpicc" ended_with 0 out "MPI +$(configured MPI_NAME) \($scratch/mpi/bin/mpicc\)"
expect "the toolkit behind the HPC SDK's nvcc" ended_with 0 out "CUDA .*\($(configured CUDA_HOME)\)"
expect "an NCCL by a relative path" ended_with 0 out "NCCL +2.14.3 \($scratch/nccl\)"
expect "architectures as people write them" ended_with 0 out "GPUs +80 86 90,"
for folder in mpi/lib nccl/lib64; do
  expect "$folder is in the run path" grep -q "^LDFLAGS = .*-rpath,$scratch/$folder" Makefile
done

# Debian 12 with both of its MPIs.
mkdir "$scratch/old"
printf '#define OMPI_%s\n' 'MAJOR_VERSION 4' 'MINOR_VERSION 1' 'RELEASE_VERSION 4' >"$scratch/old/mpi.h"
script "$scratch/old/mpicc" "echo cc -I$scratch/old -lmpi"
script "$scratch/old/mpicc.mpich" "$mpicc"
PATH=$scratch/old:$PATH configure --with-mpi= --with-gpu-arch=
expect "each major architecture by default" ended_with 0 out "GPUs +7[05] 80 90\b"
expect "the mpicc on PATH comes first" ended_with 0 out "old/mpicc\.\.\. is Open MPI 4.1.4, which is too old"
expect "and then the MPICH beside it" ended_with 0 out "MPI .*\($scratch/old/mpicc.mpich\)"

finish
