#!/usr/bin/env bash
# ./run on a machine that has no compiler, with stand-ins for the package managers: run_script_test.sh PROJECT
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/project/cmake" "$scratch/bin"
cp "$1/run" "$scratch/project"
cp "$1/cmake/packages.sh" "$scratch/project/cmake"
for program in awk bash dirname env getconf mkdir; do ln -s "$(command -v $program)" "$scratch/bin"; done

stand_in() {
  printf '#!/bin/sh\n%s\n' "$2" >"$scratch/bin/$1"
  chmod +x "$scratch/bin/$1"
}

# expect WHAT PATTERN: ./run fails, prints nothing on standard output, and has the pattern on standard error.
expect() {
  if env -i PATH="$scratch/bin" "$scratch/project/run" devices >"$scratch/out" 2>"$scratch/err" ||
    [[ -s $scratch/out || ! $(<"$scratch/err") =~ $2 ]]; then
    echo "FAILED: $1"
    cat "$scratch/out" "$scratch/err"
    exit 1
  fi
  echo "passed: $1"
}

expect "with no package manager it lists what is missing" 'g\+\+ +the C\+\+20 compiler.*cmake.*Install them'

stand_in micromamba 'echo "micromamba $*"; exit 1'
expect "it says what conda will install, then asks for it" \
  'cxx-compiler +the C\+\+20.*micromamba create .*/\.deps/conda .*conda-forge cxx-compiler cmake'

stand_in sudo 'exec "$@"'
stand_in apt-get 'echo "apt-get $*"; exit 1'
expect "it tries apt first, and conda when that fails" 'g\+\+ +the C\+\+20.*apt-get .* install .* g\+\+ cmake.*micromamba create'
