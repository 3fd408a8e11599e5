#!/usr/bin/env bash
# ./run with stand-ins for the package managers and the build tools: run_script_test.sh PROJECT
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/project/cmake" "$scratch/bin"
cp "$1/run" "$scratch/project"
cp "$1/cmake/packages.sh" "$scratch/project/cmake"
for program in awk bash dirname env getconf grep mkdir sed; do ln -s "$(command -v $program)" "$scratch/bin"; done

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

# From here on all is installed. This CMake keeps its cache, and this program says how it was configured.
cat >"$scratch/project/cmake/packages.sh" <<EOF
source "$1/cmake/packages.sh"
root=$scratch/project
provide() { :; }
provide_from_system() { :; }
uses_conda_toolchain() { false; }
compgen() { false; } # hides this machine's GPUs
EOF
build=$scratch/project/build
stand_in cmake "[ \$1 = -S ] || exit 0
  for word; do case \$word in -DMANYFIT_CUDA=*) cuda=\${word#*=} ;; esac; done
  [ -z \"\$cuda\" ] || printf 'MANYFIT_CUDA:STRING=%s\\nCMAKE_HOME_DIRECTORY:INTERNAL=%s\\n' \$cuda \$2 >$build/CMakeCache.txt
  : >$build/build.ninja"
for program in ctest ninja nvcc; do stand_in $program :; done

# builds_with WHAT VALUE WORD...: after `env WORD...`, MANYFIT_CUDA has the value.
builds_with() {
  mkdir -p "$build/bin"
  ln -sf "$scratch/bin/ninja" "$build/bin/manyfit"
  env -i PATH="$scratch/bin" MANYFIT_PYTHON=python "${@:3}"
  grep -qx "MANYFIT_CUDA:STRING=$2" "$build/CMakeCache.txt" || { echo "FAILED: $1" && exit 1; }
  echo "passed: $1"
}

run=$scratch/project/run
builds_with "without a GPU the first build has no CUDA" OFF "$run" devices
builds_with "the tests have it" AUTO "$run" test
builds_with "and it stays" AUTO "$run" devices
builds_with "the variable insists" ON MANYFIT_CUDA=ON "$run" devices
builds_with "and that stays, for the tests too" ON "$run" test
rm -r "$build"
stand_in nvidia-smi :
builds_with "beside a GPU the first build has it" AUTO "$run" devices

# The program calls back at its first Parquet file. This Python has pyarrow, and notes what it is given.
for program in mktemp rm; do ln -s "$(command -v $program)" "$scratch/bin"; done
stand_in python "echo \"\$*\" >>$scratch/python.log"
stand_in ninja "[ \"\$1\" != inspect ] || exec \"\$MANYFIT_DETAIL_RUN\" --parquet-plug-in"
env -i PATH="$scratch/bin" MANYFIT_PYTHON=python "$run" inspect 2>/dev/null
grep -q "plug_in/install.py $build\$" "$scratch/python.log" || { echo "FAILED: the Parquet plug-in" && exit 1; }
echo "passed: it installs the Parquet plug-in when the program asks"
