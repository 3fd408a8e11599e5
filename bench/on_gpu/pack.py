"""Puts the C++ libraries and nanobind into one archive, from which CMake can build where nothing can be installed.

The host must have the same kind of processor, and a C library at least as new.
"""

import os
import platform
import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from on_gpu import ROOT

ARCHIVE = ROOT / f"gpu-pack-{platform.machine()}.tar.gz"
"""Git does not ignore it, because tools that copy a working tree leave out what Git ignores."""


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
    # The first pattern takes the static library if there is one. conda-forge has none.
    Package("Utf8proc", "", ("utf8proc.h",), ("libutf8proc.*", "libutf8proc.so.*")),
    Package("Eigen3", "Eigen3::Eigen", ("eigen3/Eigen",), include="include/eigen3"),
    Package("nlohmann_json", "nlohmann_json::nlohmann_json", ("nlohmann",)),
    Package("FastFloat", "FastFloat::fast_float", ("fast_float",)),
    Package("xsimd", "", ("xsimd",)),
    Package("Xbyak", "", ("xbyak",)),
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


def _home(package: Package) -> Path | None:
    named = f"{os.environ.get('CMAKE_PREFIX_PATH', '')}:{os.environ.get('CONDA_PREFIX', '')}:/usr/local:/usr"
    for prefix in (Path(name) for name in named.split(":") if name):
        if all((prefix / "include" / header).exists() for header in package.headers):
            return prefix
    return None


def not_installed() -> list[str]:
    return [package.name for package in (*PACKAGES, CATCH_2) if _home(package) is None]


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
    prefix = _home(package) or sys.exit(f"error: {package.name} is not installed here.")
    for header in package.headers:
        source, copy = prefix / "include" / header, folder / "include" / header
        if source.is_dir():
            shutil.copytree(source, copy)
        else:
            shutil.copy2(source, copy)
    libraries = [_library(prefix, pattern) for pattern in package.libraries]
    for library in libraries:
        shutil.copy2(library, folder / "lib")
    if package.target:
        file = folder / "lib/cmake" / package.name / f"{package.name}Config.cmake"
        file.parent.mkdir(parents=True)
        file.write_text(_declaration(package, libraries))


def _copy_nanobind(folder: Path) -> None:
    """It is only source, so it serves whichever Python the host has."""
    package = find_spec("nanobind")
    if package is None or package.origin is None:
        sys.exit(f"error: {sys.executable} lacks nanobind.")
    shutil.copytree(Path(package.origin).parent, folder / "python/nanobind", ignore=shutil.ignore_patterns("*.pyc"))


def pack() -> str:
    """Writes the archive, and returns what to do with it."""
    home = _home(CATCH_2)
    catch = CATCH_3 if home and (home / "include/catch2/catch_all.hpp").exists() else CATCH_2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("include", "lib"):
            (folder / part).mkdir()
        for package in (*PACKAGES, catch):
            _copy(package, folder)
        _copy_nanobind(folder)
        with tarfile.open(ARCHIVE, "w:gz", compresslevel=6) as archive:
            archive.add(folder, ".")
    return (
        f"Wrote {ARCHIVE} ({ARCHIVE.stat().st_size / 1e6:.1f} MB).\n"
        f"Copy it and the tracked files to the GPU host, and run bench/gpu there. From {ROOT}, this gathers them:\n"
        f"  git ls-files -z | tar --null -T - -cf /tmp/manyfit.tar {ARCHIVE.name}\n"
        "Git does not ignore the pack, so delete it afterwards rather than commit it."
    )


def unpack(folder: Path) -> None:
    """The files keep their dates, so an unchanged pack rebuilds nothing."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.unpack_archive(ARCHIVE, folder)
