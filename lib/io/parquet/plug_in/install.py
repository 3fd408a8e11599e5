"""Installs the plug-in through which manyfit reads Parquet, as PREFIX/lib/manyfit/manyfit_parquet.so.

It is compiled with $CXX against Apache Arrow's C++ library, as this Python's pyarrow has it. A Python without pyarrow
fetches one with pip, into the plug-in's folder.
"""

import argparse
import os
import shlex
import subprocess
import sys
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path
from types import ModuleType

OLDEST_ARROW = 21
SOURCE = Path(__file__).with_name("manyfit_parquet.cpp")


def run(*command: object, otherwise: str) -> None:
    try:
        subprocess.run(list(map(str, command)), check=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"error: {otherwise}")


def has_pyarrow() -> bool:
    return any(int(found.version.split(".")[0]) >= OLDEST_ARROW for found in metadata.distributions(name="pyarrow"))


def provide_pyarrow(folder: Path) -> ModuleType:
    if not has_pyarrow():
        wanted = f"pyarrow>={OLDEST_ARROW}"
        pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", "--target", folder)
        run(*pip, wanted, otherwise=f"pip could not fetch {wanted}. Run this with a Python that has it, or has pip.")
        sys.path.insert(0, str(folder))
        invalidate_caches()
    return import_module("pyarrow")


def compile_plug_in(pyarrow: ModuleType, plug_in: Path) -> None:
    # A wheel has the libraries in its own folder, and a conda environment in lib/.
    folders = [Path(pyarrow.__path__[0]), Path(sys.prefix, "lib")]
    libraries = [
        path for name in ("parquet", "arrow") for folder in folders for path in folder.glob(f"lib{name}.so.*00")
    ]
    includes = [f"-isystem{folder}" for folder in (pyarrow.get_include(), Path(sys.prefix, "include"))]
    paths = [f"-Wl,-rpath,{folder}" for folder in {library.parent for library in libraries}]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    partial = plug_in.with_suffix(f".{os.getpid()}")  # a running manyfit may have the old one loaded
    run(
        *(*compiler, "-std=c++20", "-shared", "-fPIC", *includes, SOURCE, *libraries, *paths, "-o", partial),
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
    compile_plug_in(provide_pyarrow(folder), folder / "manyfit_parquet.so")
    print(f"Installed {folder / 'manyfit_parquet.so'}", file=sys.stderr)


if __name__ == "__main__":
    main()
