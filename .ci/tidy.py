"""Runs clang-tidy, in parallel, on each file that a build folder compiles as C++: tidy.py BUILD [PATH...]

Most of its time goes into the system's headers, so files with the same flags are checked several at once, as one.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FILES_AT_ONCE = 10
ROOT = Path(__file__).resolve().parents[1]

Flags = tuple[str, ...]


def files_by_flags(build: Path, under: list[Path]) -> dict[Flags, list[Path]]:
    """A file that is compiled several ways, as kernels are for each instruction set, is checked once."""
    flags_of: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        compiler, *words = shlex.split(entry["command"])
        is_ours = "site-packages" not in file.parts  # nanobind's sources are compiled here too
        if is_ours and Path(compiler).name != "nvcc" and any(file.is_relative_to(path) for path in under):
            flags_of.setdefault(file, tuple(words[: words.index("-o")]))
    groups: dict[Flags, list[Path]] = {}
    for file, flags in sorted(flags_of.items()):
        groups.setdefault(flags, []).append(file)
    return groups


def passes(flags: Flags, files: list[Path]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as together:
        together.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        together.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", together.name, "--", *flags, "-w"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return True
    if len(files) > 1 and "clang-diagnostic-error" in result.stdout:  # two files may use one name for themselves
        outcomes = [passes(flags, half) for half in (files[::2], files[1::2])]
        return all(outcomes)
    print(result.stdout + result.stderr, flush=True)
    return False


def main() -> int:
    build, *under = (Path(word).resolve() for word in sys.argv[1:])
    groups = files_by_flags(build, under or [ROOT])
    batches = [
        (flags, files[first : first + FILES_AT_ONCE])
        for flags, files in groups.items()
        for first in range(0, len(files), FILES_AT_ONCE)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda batch: passes(*batch), batches))
    print(f"clang-tidy {'passed' if all(results) else 'found fault among'} {sum(map(len, groups.values()))} files")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
