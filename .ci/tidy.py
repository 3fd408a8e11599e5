"""Runs clang-tidy, in parallel, on each file that a build folder compiles as C++: tidy.py BUILD [PATH...]"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Entry = dict[str, str]


def entries_to_check(build: Path, under: list[Path]) -> list[Entry]:
    """A file that is compiled several ways, as kernels are for each instruction set, is checked once."""
    entries: dict[Path, Entry] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        by_nvcc = Path(entry["command"].split()[0]).name == "nvcc"
        if not by_nvcc and any(file.is_relative_to(path) for path in under):
            entries.setdefault(file, entry)
    return list(entries.values())


def passes(database: str, file: str) -> bool:
    # GCC's flags are not all known to clang.
    command = ["clang-tidy", "-p", database, "--quiet", "--extra-arg=-Wno-unknown-warning-option", file]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build, *under = (Path(word).resolve() for word in sys.argv[1:])
    entries = entries_to_check(build, under or [Path(__file__).resolve().parents[1]])
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(entries))
        results = list(pool.map(lambda entry: passes(database, entry["file"]), entries))
    print(f"clang-tidy found fault with {results.count(False)} of {len(results)} files")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
