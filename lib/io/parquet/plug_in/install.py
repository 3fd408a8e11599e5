"""Installs the plug-in through which manyfit reads Parquet, as PREFIX/lib/manyfit/manyfit_parquet.so.

It is compiled with $CXX against Apache Arrow's C++ library, as pyarrow's wheel has it. If this Python has no such
pyarrow, pip fetches one into the plug-in's folder.
"""

import argparse
import os
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

OLDEST_ARROW = 21
SOURCE = Path(__file__).with_name("manyfit_parquet.cpp")


def run(*command: object, otherwise: str) -> None:
    try:
        subprocess.run(list(map(str, command)), check=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"error: {otherwise}")


def find_arrow(path: list[str]) -> Path | None:
    """The folder of a pyarrow that carries its libraries. Conda's are elsewhere, and need a newer C++ runtime."""
    for found in metadata.distributions(name="pyarrow", path=path):
        folder = Path(str(found.locate_file("pyarrow"))).resolve()
        if int(found.version.split(".")[0]) >= OLDEST_ARROW and any(folder.glob("libparquet.so.*")):
            return folder
    return None


def fetch_arrow(folder: Path) -> Path:
    wanted = f"pyarrow>={OLDEST_ARROW}"
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", "--target", folder)
    run(*pip, wanted, otherwise=f"pip could not fetch {wanted}. Run this with a Python that has it, or has pip.")
    return folder / "pyarrow"


def compile_plug_in(arrow: Path, plug_in: Path) -> None:
    libraries = [*arrow.glob("libparquet.so.*"), *arrow.glob("libarrow.so.*")]
    with_arrow = ["-isystem", arrow / "include", *libraries, "-Xlinker", f"-rpath={arrow}"]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    partial = plug_in.with_suffix(f".{os.getpid()}")  # a running manyfit may have the old one loaded
    run(
        *(*compiler, "-std=c++20", "-shared", "-fPIC", SOURCE, *with_arrow, "-o", partial),
        otherwise=f"{compiler[0]} could not compile the plug-in. Install g++, or name a C++20 compiler in CXX.",
    )
    partial.replace(plug_in)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "prefix",
        nargs="?",
        type=Path,
        default="~/.local",
        help="~/.local, for one user's programs (the default); or the folder that has bin/manyfit, for all its users",
    )
    folder = parser.parse_args().prefix.expanduser().resolve() / "lib/manyfit"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: Cannot make {folder}: {error.strerror}. Name another prefix.")
    compile_plug_in(find_arrow([*sys.path, str(folder)]) or fetch_arrow(folder), folder / "manyfit_parquet.so")
    print(f"Installed {folder / 'manyfit_parquet.so'}", file=sys.stderr)


if __name__ == "__main__":
    main()
