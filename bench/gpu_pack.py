"""Copies this machine's C++ libraries into one folder, from which CMake can build where nothing can be installed.

The host must have the same kind of processor, and a C library at least as new.
"""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

MOST_BYTES = 40_000_000


@dataclass(frozen=True)
class Package:
    name: str
    target: str
    """The CMake target to declare; empty if CMake finds the files by itself."""
    headers: tuple[str, ...]
    """Files and folders under include/."""
    libraries: tuple[str, ...] = ()
    """Patterns under lib/. The shortest match of a shared library's is the name that programs load it by."""
    include: str = "include"
    settings: str = ""


PACKAGES = (
    Package("TBB", "TBB::tbb", ("oneapi", "tbb"), ("libtbb.so.*",)),
    Package("fmt", "fmt::fmt", ("fmt",), ("libfmt.so.*",)),
    Package("ZLIB", "", ("zlib.h", "zconf.h"), ("libz.so", "libz.so.*")),
    Package("Eigen3", "Eigen3::Eigen", ("eigen3/Eigen",), include="include/eigen3"),
    Package("nlohmann_json", "nlohmann_json::nlohmann_json", ("nlohmann",)),
    Package("FastFloat", "FastFloat::fast_float", ("fast_float",)),
    Package("xsimd", "", ("xsimd",)),
    Package("CLI11", "CLI11::CLI11", ("CLI",)),
    Package("tomlplusplus", "tomlplusplus::tomlplusplus", ("toml++",)),
)
CATCH_2 = Package("Catch2", "Catch2::Catch2", ("catch2",), settings="set(Catch2_VERSION 2)")
CATCH_3 = Package(
    "Catch2",
    "Catch2::Catch2WithMain",
    ("catch2",),
    ("libCatch2Main.a", "libCatch2.a"),
    settings="set(Catch2_VERSION 3)",
)


def _prefixes() -> list[Path]:
    """In the order that ./run prefers them."""
    named = f"{os.environ.get('CMAKE_PREFIX_PATH', '')}:{os.environ.get('CONDA_PREFIX', '')}:/usr/local:/usr"
    return [Path(__file__).resolve().parents[1] / ".deps/conda", *(Path(name) for name in named.split(":") if name)]


def _home(package: Package) -> Path:
    for prefix in _prefixes():
        if all((prefix / "include" / header).exists() for header in package.headers):
            return prefix
    sys.exit(f"error: {package.name} is not installed here. `./run test` installs all that the pack needs.")


def _library(prefix: Path, pattern: str) -> Path:
    found = [path for folder in ("lib", "lib64", "lib/*-linux-gnu") for path in prefix.glob(f"{folder}/{pattern}")]
    if not found:
        sys.exit(f"error: {prefix} has the headers for {pattern}, but not the library.")
    return min(found, key=lambda path: len(path.name))


def _declaration(package: Package, libraries: list[Path]) -> str:
    """A package file of our own, since the system's ones know where they were installed."""
    links = ";".join(f"${{pack}}/lib/{library.name}" for library in libraries)
    return f"""get_filename_component(pack "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET {package.target})
  add_library({package.target} INTERFACE IMPORTED)
  set_target_properties({package.target} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${{pack}}/{package.include}" INTERFACE_LINK_LIBRARIES "{links}")
endif()
{package.settings}
"""


def _copy(package: Package, folder: Path) -> None:
    """Links are followed, so that the folder survives any way of moving it."""
    prefix = _home(package)
    for header in package.headers:
        source, copy = prefix / "include" / header, folder / "include" / header
        if source.is_dir():
            shutil.copytree(source, copy)
        else:
            shutil.copy(source, copy)
    libraries = [_library(prefix, pattern) for pattern in package.libraries]
    for library in libraries:
        shutil.copy(library, folder / "lib")
    if package.target:
        file = folder / "lib/cmake" / package.name / f"{package.name}Config.cmake"
        file.parent.mkdir(parents=True)
        file.write_text(_declaration(package, libraries))


def pack(folder: Path) -> int:
    """Replaces `folder`, and returns its size in bytes."""
    catch = CATCH_3 if (_home(CATCH_2) / "include/catch2/catch_all.hpp").exists() else CATCH_2
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("include", "lib"):
        (folder / part).mkdir(parents=True)
    for package in (*PACKAGES, catch):
        _copy(package, folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if size > MOST_BYTES:
        sys.exit(f"error: {folder} has {size / 1e6:.0f} MB, and should stay under {MOST_BYTES / 1e6:.0f}.")
    return size
