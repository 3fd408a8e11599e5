#!/bin/bash
# Where NVIDIA's libraries are found. The argument is the folder with the mocks and the finder.
set -euo pipefail
built=$1
root=$(realpath "$(mktemp -d)")
trap 'rm -r "$root"' EXIT
cd "$root"

site=env/lib/python3.12/site-packages
old_site=old/lib/python3.9/site-packages
for folder in $site/nvidia/cu13/lib $old_site/nvidia/cublas/lib system other; do
  mkdir -p "$folder"
  cp "$built"/libmockblas{,Lt}.so "$folder"
done
mkdir -p $site/manyfit/bin env/bin half
cp "$built/finder" $site/manyfit/bin/manyfit
cp "$built/libfinder_extension.so" $site/manyfit/_core.so
cp "$built/libmockblasLt.so" half
ln -s "$built/finder" env/bin/python

# expect FOLDER [NAME=VALUE...] COMMAND... checks that both libraries come from FOLDER, which may be "none".
expect() {
  local found
  found=$(env -i LD_LIBRARY_PATH="$root/system" "${@:2}" | uniq) || found=$root/none
  if [[ $found != "$root/$1" ]]; then
    echo "${*:2}: expected $root/$1, found $found"
    exit 1
  fi
}

expect system "$built/finder"
expect none LD_LIBRARY_PATH= "$built/finder"
# The wheel's program and extension, and a checkout's extension under some Python. Each has another cuBLASLt on its path.
expect $site/nvidia/cu13/lib $site/manyfit/bin/manyfit
expect $site/nvidia/cu13/lib "$built/finder" $site/manyfit/_core.so
expect $site/nvidia/cu13/lib env/bin/python "$built/libfinder_extension.so"
expect $old_site/nvidia/cublas/lib VIRTUAL_ENV="$root/old" "$built/finder"
# What is loaded already wins, even if it is only cuBLASLt, and is never mixed with another folder's.
expect other LD_PRELOAD="$root/other/libmockblasLt.so $root/other/libmockblas.so" env/bin/python
expect other LD_PRELOAD="$root/other/libmockblasLt.so" env/bin/python
expect none LD_PRELOAD="$root/half/libmockblasLt.so" env/bin/python
