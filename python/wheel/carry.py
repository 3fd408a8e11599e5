"""Puts the libraries that a Linux may lack into the package, under names that no other copy of them has.

auditwheel would only rename the files. A copy that was loaded with RTLD_GLOBAL would still answer calls meant for ours.
"""

import re
import subprocess
from argparse import ArgumentParser
from pathlib import Path
from tempfile import NamedTemporaryFile

from elftools.elf.elffile import ELFFile  # type: ignore[import-not-found]
from licenses import copy_licenses

CARRIED = ("libtbb.so", "libfmt.so", "libtomlplusplus.so")
THEIR_SYMBOLS = re.compile(r"3tbb|3fmt|4toml|^_*TBB_|^scalable_")
RUNTIME = "libstdc++.so.6"

# Names that patchelf cannot change. Each gives way to one of the same length.
# oneTBB would open its optional parts by name, and get another copy's.
OPTIONAL_PARTS = {b"libtbbmalloc.so": b"no_tbbmalloc.so", b"libtbbbind": b"no_tbbbind", b"libirml.so": b"no_irml.so"}
# These versions would be taken for a demand on the system's C++ runtime.
RUNTIME_VERSIONS = {b"GLIBCXX_3.4": b"OWN_CXX_3.4", b"CXXABI_1.3": b"OWNABI_1.3"}


def libraries_to_carry(program: Path) -> dict[str, Path]:
    """By SONAME. The C++ runtime is among them if the compiler brought its own, as conda-forge's does."""
    listing = subprocess.check_output(["ldd", program], text=True)
    loaded = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}
    return {
        name: path
        for name, path in loaded.items()
        if name.startswith(CARRIED) or (name == RUNTIME and not str(path).startswith(("/usr/lib", "/lib")))
    }


def private_name(soname: str) -> str:
    return soname.replace(".so", "-manyfit.so", 1)


def private_symbols(soname: str, library: Path) -> set[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        if soname == RUNTIME:
            return {symbol.name for symbol in symbols if isinstance(symbol["st_shndx"], int)}  # all that it defines
        return {symbol.name for symbol in symbols if THEIR_SYMBOLS.search(symbol.name)}


def patchelf(file: Path, *arguments: str) -> None:
    subprocess.check_call(["patchelf", *arguments, file])


def look_in(file: Path, folder: str) -> None:
    """A RUNPATH would hide conda's C++ runtime, and the system's, once loaded, is too old for conda's packages."""
    patchelf(file, "--force-rpath", "--set-rpath", folder)


def replace_bytes(file: Path, replacements: dict[bytes, bytes]) -> None:
    content = file.read_bytes()
    for old, new in replacements.items():
        content = content.replace(old, new)
    file.write_bytes(content)


def carry(libraries: dict[str, Path], users: list[Path], folder: Path, strip: str) -> None:
    folder.mkdir(exist_ok=True)
    copies = [folder / private_name(soname) for soname in libraries]
    for library, copy in zip(libraries.values(), copies, strict=True):
        subprocess.check_call([strip, "-o", copy, library])
        replace_bytes(copy, OPTIONAL_PARTS)
        patchelf(copy, "--set-soname", copy.name)
        look_in(copy, "$ORIGIN")

    needs = [word for soname in libraries for word in ("--replace-needed", soname, private_name(soname))]
    with NamedTemporaryFile("w") as renames:
        for symbol in sorted({symbol for item in libraries.items() for symbol in private_symbols(*item)}):
            print(symbol, f"{symbol}.manyfit", file=renames, flush=True)
        for file in copies + users:
            if RUNTIME in libraries:
                replace_bytes(file, RUNTIME_VERSIONS)
            patchelf(file, *needs)
            patchelf(file, "--rename-dynamic-symbols", renames.name)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--strip", required=True)
    parser.add_argument("--licenses", type=Path, help="where the C++ runtime's licence goes")
    parser.add_argument("--given", help="as for licenses.py")
    arguments = parser.parse_args()

    (extension,) = arguments.package.glob("_core*.so")
    program = arguments.package / "bin/manyfit"
    libraries = libraries_to_carry(program)
    if RUNTIME in libraries and arguments.licenses:
        copy_licenses(dict.fromkeys(["libstdc++", "GPL-3"], libraries[RUNTIME]), arguments.licenses, arguments.given)
    carry(libraries, [extension, program], arguments.package / "lib", arguments.strip)
    look_in(extension, "$ORIGIN/lib")
    look_in(program, "$ORIGIN/../lib")


if __name__ == "__main__":
    main()
