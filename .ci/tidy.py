"""Runs clang-tidy, in parallel, on each file that a build folder compiles as C++: tidy.py BUILD [PATH...]

Most of its time goes into the system's headers, so files that are compiled as one are checked as one, and so are
the other files that have the same flags, but for programs. From version 22 on, it leaves those headers unchecked.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # it chases pointers through a gigabyte
# Without the precompiled header a missing include shows, and the other flag is GCC's own.
NOT_FOR_CLANG = re.compile(r" -include \S*cmake_pch.hxx| -fvect-cost-model=\w+")
ENTRY_POINT = re.compile(r'^(int main|extern "C" int LLVMFuzzerTestOneInput)\(', re.MULTILINE)

Flags = tuple[str, ...]


def sources_in(file: Path) -> list[Path]:
    """A unity file stands for the sources that it includes."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE)]


def batches_of(build: Path, under: list[Path]) -> list[tuple[Flags, list[Path]]]:
    """A file that is compiled several ways, as kernels are for each instruction set, is checked once."""
    seen: set[Path] = set()
    batches: dict[tuple[Flags, Path | None], list[Path]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(NOT_FOR_CLANG.sub("", entry["command"]))
        compiled = Path(entry["file"])
        # nanobind's sources are compiled here too.
        if Path(compiler).name == "nvcc" or "site-packages" in compiled.parts or "cmake_pch" in compiled.name:
            continue
        flags = tuple(words[: words.index("-o")])
        for file in sources_in(compiled):
            if file not in seen and any(file.is_relative_to(path) for path in under):
                seen.add(file)
                shares = file == compiled and not ENTRY_POINT.search(file.read_text())
                batches.setdefault((flags, None if shares else compiled), []).append(file)
    return sorted(((flags, files) for (flags, _), files in batches.items()), key=lambda batch: -len(batch[1]))


def passes(flags: Flags, files: list[Path]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as together:
        together.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        together.flush()
        command = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", together.name, "--", *flags, "-w"]
        result = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | HUGE_PAGES)
    if result.returncode == 0:
        return True
    if len(files) > 1 and "clang-diagnostic-error" in result.stdout:  # two files may use one name for themselves
        outcomes = [passes(flags, half) for half in (files[::2], files[1::2])]
        return all(outcomes)
    print(result.stdout + result.stderr, flush=True)
    return False


def main() -> int:
    build, *under = (Path(word).resolve() for word in sys.argv[1:])
    batches = batches_of(build, under or [ROOT])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda batch: passes(*batch), batches))
    count = sum(len(files) for _, files in batches)
    print(f"clang-tidy {'passed' if all(results) else 'found fault among'} {count} files")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
