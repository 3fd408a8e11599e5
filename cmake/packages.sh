# shellcheck shell=bash
# Finds the programs and libraries that manyfit needs, and installs those that are missing.
# Sourced by ./run, .ci/run and bench/run. It keeps to bash 3.2, and all that it says goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
toolchain=$root/.deps/conda

# Each row: group | sign that it is there | apt package | conda-forge package | what it is for
# A sign is a program, or a header if it has a dot; any one of several will do.
packages='
build |c++                        |g++                  |cxx-compiler |the C++20 compiler
build |cmake                      |cmake                |cmake        |configures the build
build |ninja                      |ninja-build          |ninja        |runs the build
build |oneapi/tbb.h               |libtbb-dev           |tbb-devel    |threads
build |eigen3/Eigen/src/Core/Map.h|libeigen3-dev        |eigen        |matrix products of the stacked engine
build |xsimd/xsimd.hpp            |libxsimd-dev         |xsimd        |vector maths of the fused engine
build |fmt/format.h               |libfmt-dev           |fmt          |formats text
build |nlohmann/json.hpp          |nlohmann-json3-dev   |nlohmann_json|model metadata and --json
build |fast_float/fast_float.h    |libfast-float-dev    |fast_float   |reads numbers
build |zlib.h                     |zlib1g-dev           |zlib         |reads .gz and .npz files
build |utf8proc.h                 |libutf8proc-dev      |libutf8proc  |checks and compares Unicode text
build |CLI/CLI.hpp                |libcli11-dev         |cli11        |reads the command line
build |toml++/toml.h              |libtomlplusplus-dev  |tomlplusplus |reads --config files
test  |catch2/catch.hpp catch2/catch_all.hpp|catch2     |catch2       |the test framework
test  |mpirun                     |openmpi-bin          |openmpi      |starts ranks, to test training across processes
cluster|mpichversion              |mpich                |             |the other MPI
cluster|x86_64-linux-gnu/mpich/mpi.h aarch64-linux-gnu/mpich/mpi.h|libmpich-dev||compiles the plug-in for MPICH
cluster|x86_64-linux-gnu/openmpi/mpi.h aarch64-linux-gnu/openmpi/mpi.h|libopenmpi-dev||compiles the plug-in for Open MPI
cluster|ip                        |iproute2             |             |joins network namespaces, to test several hosts
pages |chromium                   |chromium             |             |opens the HTML report
cross |qemu-aarch64               |qemu-user            |             |runs the kernels of other processors
cross |aarch64-linux-gnu-g++      |g++-aarch64-linux-gnu|             |compiles the NEON kernels
lint  |clang-format               |clang-format         |             |checks the layout of C++
lint  |clang-tidy-22              |clang-tidy-22        |             |checks C++
lint  |../lib/llvm-22/lib/clang/22/include/sanitizer/asan_interface.h|libclang-rt-22-dev||has headers that clang-tidy needs
lint  |shellcheck                 |shellcheck           |             |checks shell scripts
lint  |git                        |git                  |             |lists the files to check
'
if [[ $(uname -m) == x86_64 ]]; then
  packages+='build |xbyak/xbyak.h|libxbyak-dev|xbyak|assembles the code that the fused engine generates'
fi

say() { printf '%s\n' "$@" >&2; }

die() {
  say "error: $1"
  exit "${2:-1}"
}

has_program() { command -v "$1" >/dev/null; }

has_header() {
  local prefix prefixes
  IFS=: read -ra prefixes <<<"/usr:/usr/local:/opt/homebrew:${CONDA_PREFIX:-}:${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do
    if [[ -f $prefix/include/$1 ]]; then return 0; fi
  done
  return 1
}

is_present() {
  local sign
  for sign in $1; do
    case $sign in
      *.*) has_header "$sign" ;;
      c++) has_program c++ || [[ -n ${CXX:-} ]] ;;
      *) has_program "$sign" ;;
    esac && return 0
  done
  return 1
}

# missing apt|conda GROUP... prints "PACKAGE PURPOSE" for each that is missing.
# The conda environment is whole in itself: its compiler does not mix with the system's libraries.
missing() {
  local source=$1 group sign apt conda purpose
  shift
  while IFS='|' read -r group sign apt conda purpose; do
    conda=${conda// /}
    if [[ -z $group || " $* " != *" ${group// /} "* ]]; then continue; fi
    if [[ $source == apt ]]; then
      is_present "$sign" || printf '  %-22s %s\n' "${apt// /}" "$purpose"
    elif [[ -n $conda ]] && ! compgen -G "$toolchain/conda-meta/$conda-[0-9]*.json" >/dev/null; then
      printf '  %-22s %s\n' "$conda" "$purpose"
    fi
  done <<<"$packages"
}

names_in() { awk '{ print $1 }' <<<"$1"; }

# install_line DEBIAN_PACKAGE... prints the command that installs them here, for a build that does not do so itself.
install_line() {
  if [[ -z ${CONDA_PREFIX:-} ]] && has_program apt-get; then
    echo "$([[ $EUID == 0 ]] || echo 'sudo ')apt-get install $*"
  else
    tr -d ' ' <<<"$packages" | awk -F '|' -v wanted=" $* " '
      $3 && index(wanted, " " $3 " ") { names = names " " $4 }
      END { print "conda install --channel conda-forge" names }'
  fi
}

can_use_apt() {
  [[ ${MANYFIT_PACKAGES:-apt} == apt ]] && has_program apt-get && { [[ $EUID == 0 ]] || has_program sudo; }
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 "$@")
  if [[ $EUID == 0 ]]; then "${command[@]}"; else sudo "${command[@]}"; fi >&2
}

install_with_apt() {
  say "Installing with apt-get$([[ $EUID == 0 ]] || echo ', through sudo'):" "$1"
  apt_get update || true # one broken source should not bar the others
  # shellcheck disable=SC2046 # one word for each package
  apt_get install -y --no-install-recommends $(names_in "$1")
}

conda_client() {
  local client
  [[ ${MANYFIT_PACKAGES:-} != none ]] || return 1
  for client in "${MAMBA_EXE:-micromamba}" mamba "${CONDA_EXE:-conda}"; do
    command -v "$client" && return 0
  done
  return 1
}

# conda_install FOLDER PACKAGE... creates the environment, or adds to it.
conda_install() {
  local folder=$1 verb=create
  shift
  if [[ -d $folder/conda-meta ]]; then verb=install; fi
  "$(conda_client)" "$verb" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}

use_conda_toolchain() {
  local wanted
  wanted=$(missing conda "$@")
  if [[ -n $wanted ]]; then
    conda_client >/dev/null || die "$toolchain needs micromamba, mamba or conda to add:"$'\n'"$wanted"
    say "Installing from conda-forge into $toolchain:" "$wanted"
    # shellcheck disable=SC2046 # one word for each package
    conda_install "$toolchain" $(names_in "$wanted")
  fi
  export PATH=$toolchain/bin:$PATH CXX=$toolchain/bin/c++ CMAKE_PREFIX_PATH=$toolchain
}

uses_conda_toolchain() {
  [[ ${MANYFIT_PACKAGES:-} == conda ]] || [[ -z ${MANYFIT_PACKAGES:-} && -x $toolchain/bin/c++ ]]
}

# Installs from the system's packages, and fails if it cannot.
provide_from_system() {
  local wanted
  wanted=$(missing apt "$@")
  [[ -z $wanted ]] || { can_use_apt && install_with_apt "$wanted"; }
}

# Installs from wherever it can, or lists what is missing and ends the script.
provide() {
  case ${MANYFIT_PACKAGES:-apt} in
    apt | conda | none) ;;
    *) die "MANYFIT_PACKAGES can be apt, conda or none, not '$MANYFIT_PACKAGES'." 2 ;;
  esac
  if ! uses_conda_toolchain; then
    provide_from_system "$@" && return
    if [[ ${MANYFIT_PACKAGES:-} == apt ]] || ! conda_client >/dev/null; then
      say "These are missing (by their Debian names), and could not be installed:" "$(missing apt "$@")"
      die "Install them, or install micromamba, which needs no root, and run this again."
    fi
  fi
  use_conda_toolchain "$@"
}

provide_python_headers() {
  python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null && return
  can_use_apt && install_with_apt "  python3-dev            builds the Python package"
}

holds() { [[ -f $1/requirements && $(<"$1/requirements") == "${*:2}" ]]; }

# pip_install FOLDER REQUIREMENT... adds to a Python environment, unless that list was the last one added.
pip_install() {
  if holds "$@"; then return; fi
  say "Installing with pip into $1: ${*:2}"
  PIP_ROOT_USER_ACTION=ignore "$1/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "${@:2}" >&2 &&
    echo "${*:2}" >"$1/requirements"
}

# make_venv FOLDER REQUIREMENT... makes a Python environment, unless it already holds just that list.
make_venv() {
  local folder=$1
  shift
  if holds "$folder" "$@"; then return; fi
  if ! python3 -c 'import ensurepip' 2>/dev/null; then
    can_use_apt || die "Python 3 with its venv module is missing."
    install_with_apt "  python3-venv           makes Python environments"
  fi
  python3 -m venv --clear "$folder" && pip_install "$folder" "$@"
}
