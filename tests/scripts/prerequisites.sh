# shellcheck shell=bash
# Sourced by bootstrap: finds what this machine lacks, and installs it.

# Debian packages. After a colon comes a program that serves as well, however it was installed.
build_packages=(
  g++:g++ gfortran:gfortran make:make autoconf:autoconf automake:automake libtool:libtoolize autoconf-archive
  pkg-config:pkg-config mpich libmpich-dev libhwloc-dev libfmt-dev nlohmann-json3-dev libcli11-dev
  libtomlplusplus-dev libcriterion-dev librapidcheck-dev libboost-context-dev
)
# shellcheck disable=SC2034 # for bootstrap
check_packages=(chromium:chromium python3:python3)

is_present() {
  if [[ $1 == *:* ]] && command -v "${1#*:}" >/dev/null; then return 0; fi
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "${1%:*}" 2>/dev/null) == installed ]]
}

install_packages() {
  local package missing=() as_root=()
  # On other systems the names differ, and configure says what is missing.
  command -v apt-get >/dev/null || return 0
  for package in "$@"; do is_present "$package" || missing+=("${package%:*}"); done
  ((${#missing[@]} > 0)) || return 0

  local install=(apt-get install -y --no-install-recommends "${missing[@]}")
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null || fail "some packages are missing. Run this, then try again:
  sudo apt-get update && sudo ${install[*]}"
    as_root=(sudo -n)
  fi
  # One unreachable source fails the update, though the packages may come from another.
  (step "Updating the package lists" "${as_root[@]}" apt-get update) || true
  step "Installing ${missing[*]}" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    "${install[@]}" -o DPkg::Lock::Timeout=120
}

# Looks where configure looks.
find_nvcc() { PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v "${NVCC:-nvcc}"; }

cuda_major() { "$(find_nvcc)" --version | sed -n 's/.*release \([0-9]*\).*/\1/p'; }

has_nccl_header() {
  local folder folders
  IFS=: read -ra folders <<<"${CPATH:-}:${CPLUS_INCLUDE_PATH:-}"
  for folder in "${CUDA_HOME:-$(dirname "$(readlink -f "$1")")/..}"/include /usr{,/local}/include \
    "${folders[@]}"; do
    if [[ -f $folder/nccl.h ]]; then return 0; fi
  done
  return 1
}

# install_prerequisites BUILD [PACKAGE...]
# NCCL is in neither the CUDA Toolkit nor Debian. It comes from NVIDIA's apt repository where that
# is set up, and otherwise from NVIDIA's wheel; then $nccl_home names its folder.
install_prerequisites() {
  local nvcc major wheel=$1/nccl packages=("${build_packages[@]}" "${@:2}")
  nvcc=$(find_nvcc) || fail "nvcc is missing: install the CUDA Toolkit, or set CUDA_HOME"
  nccl_home=${NCCL_HOME:-}
  if [[ -z $nccl_home ]] && ! has_nccl_header "$nvcc"; then
    if [[ $(LC_ALL=C apt-cache policy libnccl-dev 2>/dev/null) =~ Candidate:\ [0-9] ]]; then
      packages+=(libnccl-dev)
    else
      nccl_home=$wheel/nvidia/nccl
      [[ -f $nccl_home/include/nccl.h ]] || python3 -m pip --version &>/dev/null ||
        packages+=(python3-pip)
    fi
  fi
  install_packages "${packages[@]}"
  if [[ $nccl_home == "$wheel"/* && ! -f $nccl_home/include/nccl.h ]]; then
    major=$(cuda_major)
    step "Fetching NCCL (nvidia-nccl-cu$major) into $wheel" \
      python3 -m pip install --no-deps --only-binary :all: --upgrade --target "$wheel" \
      "nvidia-nccl-cu$major"
  fi
}

# install_python FOLDER: mpi4py for Debian's MPICH, and the linters. Debian's own mpi4py is for Open MPI.
install_python() {
  [[ ! -x $1/with-mpi4py ]] || return 0
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  step "Making a Python environment in $1" python3 -m venv "$1"
  step "Fetching mpi4py, ruff and mypy" "$1/bin/python3" -m pip install --only-binary :all: \
    'mpi4py==4.1.*' 'ruff==0.17.*' 'mypy==2.5.*'
  # mpi4py asks for MPICH's usual name, which Debian changes.
  ln -sf "$(pkg-config --variable=libdir mpich)/libmpich.so.12" "$1/lib/libmpi.so.12"
  cat >"$1/with-mpi4py" <<END
#!/bin/sh
LD_LIBRARY_PATH=\${LD_LIBRARY_PATH:+\$LD_LIBRARY_PATH:}$1/lib exec $1/bin/python3 "\$@"
END
  chmod +x "$1/with-mpi4py"
}

# install_mpi mpich5|openmpi PREFIX
install_mpi() {
  local packages=(openmpi=5.0 mpi4py)
  # Debian 12's gfortran can't read this one's modules.
  [[ $1 == openmpi ]] || packages=(mpich=5 mpi4py gfortran_impl_linux-64)
  [[ ! -f $2/installed ]] || return 0
  local create=(create --yes --prefix "$2" --override-channels --channel conda-forge "${packages[@]}")
  command -v micromamba >/dev/null || fail "--mpi $1 needs micromamba. Install that, or run this with conda:
  conda ${create[*]}
and then use --mpi $2"
  step "Installing ${packages[*]} in $2" micromamba "${create[@]}" --no-pyc
  touch "$2/installed"
}
