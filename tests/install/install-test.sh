#!/usr/bin/env bash
# install-test.sh BUILD: installs the last commit from git, from its release archive and as a Debian
# package. Each tree is moved, its source is removed, and the demo runs with it on BUILD's simulator.
set -u
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"

version=$(configured PACKAGE_VERSION)
tests=$top/tests/install
read -ra cuda <<<"$(configured CUDA_CFLAGS)"
read -ra mpi <<<"$(configured MPI_CFLAGS) $(configured MPI_LIBS)"
fortran=$(configured MPIFORT)
cudart=$build/sim/libcudart.so

# The three builds preprocess to the same text, so the compiler runs for only the first.
export CCACHE_DIR=${CCACHE_DIR:-$build/ccache} CXX='ccache g++' CXXFLAGS=-O0
export DEB_CXXFLAGS_SET=$CXXFLAGS DEB_CPPFLAGS_SET='' DEB_BUILD_OPTIONS=noautodbgsym
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS PMPIACCEL_REPORT=stderr XZ_OPT=-0
ulimit -c 0

# succeeded DESCRIPTION: ends the test unless the last run did, as nothing later could pass.
succeeded() {
  expect "$1" test "$status" = 0
  ((status == 0)) || exit 1
}

is_empty() { ((status == 0)) && [[ ! -s $scratch/out ]]; }

simulate() { run "$build/simrun" -n 2 --no-preload "$@"; }

# demo_runs DESCRIPTION COMMAND...
demo_runs() {
  simulate "${@:2}"
  succeeded "$1: the demo is right"
  expect "$1: on GPU routes" took MPI_{A,Ia}llreduce={oneshot,twoshot,nccl} MPI_Alltoallv=direct
}

fortran_runs() {
  simulate "$2"
  succeeded "$1: Fortran runs"
  expect "$1: Fortran on a GPU route" took MPI_Allreduce=oneshot
}

# move_and_use NAME PREFIX LIBDIR: LIBDIR is relative to PREFIX.
move_and_use() {
  local name=$1 tree=$scratch/moved-$1 flags
  local libdir=$tree/$3
  cd "$scratch" || exit
  mv "$2" "$tree"
  rm -rf "${scratch:?}/$name"

  run grep -rlF "$scratch" "$tree"
  expect "$name: no file names the prefix or the source" test "$status" = 1
  run find "$tree" -name '*.la'
  expect "$name: there is no .la file" is_empty
  run readelf --dynamic "$libdir/libpmpiaccel.so"
  expect "$name: the soname has a version" ended_with 0 out 'soname: \[libpmpiaccel\.so\.[0-9]+\]'
  expect "$name: there is a manual page" grep -qi '^\.TH "\?pmpiaccel' "$tree/share/man/man1/pmpiaccel.1"
  expect "$name: there are docs" cmp "$tree/share/doc/pmpiaccel/docs/install.md" <(git -C "$top" show HEAD:docs/install.md)

  demo_runs "$name, preloaded" "$tree/bin/pmpiaccel" run ./demo

  read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --libs pmpiaccel)
  run g++ -Wl,--as-needed demo.o "${flags[@]}" "${mpi[@]}" "$cudart" -o linked
  succeeded "$name: pkg-config's flags link"
  demo_runs "$name, pkg-config" ./linked
  run "$fortran" -Wl,--as-needed "$tests/sum.f90" "${flags[@]}" "$cudart" -o linked
  succeeded "$name: pkg-config's flags link Fortran"
  fortran_runs "$name, pkg-config" ./linked

  # CMake learns of the tree from the module file, which a site has linked into its own folder.
  mkdir -p "modules-$name/pmpiaccel"
  ln -s "$tree/share/modulefiles/pmpiaccel/$version" "modules-$name/pmpiaccel"
  # shellcheck disable=SC2016 # the inner shell expands these
  local with_module=(env "MODULEPATH=$scratch/modules-$name" bash -c
    'eval "$(modulecmd bash load pmpiaccel)" && exec "$@"' bash)
  run "${with_module[@]}" sh -c 'command -v pmpiaccel'
  expect "$name: the module has the command" ended_with 0 out "^$tree/bin/pmpiaccel$"
  run "${with_module[@]}" pkg-config --modversion pmpiaccel
  expect "$name: the module has pmpiaccel.pc" ended_with 0 out "^$version$"
  run "${with_module[@]}" cmake -S "$tests" -B "cmake-$name" -DVERSION="$version" -DCUDART="$cudart" \
    -DCMAKE_CXX_FLAGS="${cuda[*]}" -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed -DMPI_EXECUTABLE_SUFFIX=.mpich
  succeeded "$name: CMake finds the package"
  run cmake --build "cmake-$name"
  succeeded "$name: CMake's target links"
  demo_runs "$name, CMake" "cmake-$name/demo"
  fortran_runs "$name, CMake" "cmake-$name/sum"
}

cd "$scratch" || exit
g++ -c "${cuda[@]}" "${mpi[@]}" -DMPICH_SKIP_MPICXX "$top/docs/examples/demo.cpp" || exit
g++ demo.o "${mpi[@]}" "$cudart" -o demo || exit

run make -C "$build" install DESTDIR="$scratch/staged"
succeeded "BUILD installs under DESTDIR"
demo_runs BUILD "$(find staged -type f -name pmpiaccel)" run ./demo
run make -C "$build" uninstall DESTDIR="$scratch/staged"
run find staged ! -type d
expect "uninstall leaves no file" is_empty

run git clone "file://$top" git
succeeded "git: cloned"
cd git || exit
# readme N: the README's Nth block of commands.
readme() { awk -v wanted="$1" '/^```/ { inside = /sh/ && ++block == wanted; next } inside' README.md; }
install=$(readme 1)
mkdir "$scratch/home"
cp "$scratch/demo" "$scratch/home/program"
# The simulator stands in for the launcher. A small /dev/shm makes check end with 3.
HOME=$scratch/home run bash -ec "${install/.\/configure/./configure ${same_dependencies[*]@Q} --with-gpu-arch=90}
  cd
  mpiexec() { ${build@Q}/simrun --no-preload \"\$@\" || ((\$? == 3)); }
  $(readme 2)"
succeeded "git: the README's commands install and use it"
expect "git: the README's check tries the routes" says '^ok +oneshot'
expect "git: the README's report has a GPU route" says '^MPI_Allreduce .* oneshot '
expect "git: configure asks for nothing of the tests'" \
  lacks 'criterion|rapidcheck|gfortran|mpifort|mpi4py|mpiexec|boost/context'
run comm -23 <(readme 3 | sed 's/ *#.*//' | sort) <(sort .ci/run)
expect "CI runs the README's other commands" is_empty
run make dist
succeeded "git: make dist"
archive=$scratch/pmpiaccel-$version.tar.xz
mv "${archive##*/}" "$archive"
run comm -23 <(git ls-files | grep -Ev '(^|/)\.' | sort) <(tar -tf "$archive" | cut -d/ -f2- | sort)
expect "the archive has every tracked file but the hidden ones" is_empty
run make distclean
run git status --porcelain
expect "distclean leaves nothing" is_empty
move_and_use git "$scratch/home/pmpiaccel" lib

mkdir archive
cd archive || exit
tar -xf "$archive" --strip-components=1
configure_with ./configure --with-gpu-arch=90 --prefix="$scratch/prefix" --libdir="$scratch/prefix/lib64/deeper"
succeeded "archive: configure"
run make install DESTDIR="$scratch/destdir" {ACLOCAL,AUTOCONF,AUTOMAKE}=false
succeeded "archive: make install, without the autotools"
# Otherwise the package gets the Makefile's CXX, whose flags configure would repeat.
run make deb CXX="$CXX"
succeeded "make deb"
mv pmpiaccel_*.deb "$scratch/package.deb"
move_and_use archive "$scratch/destdir$scratch/prefix" lib64/deeper

run dpkg-deb --field package.deb Depends
expect "the package depends on MPICH" ended_with 0 out libmpich12
dpkg-deb --extract package.deb package
demo_runs package package/usr/bin/pmpiaccel run ./demo

finish
