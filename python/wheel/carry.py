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

DEPENDENCIES = ("libtbb.so", "libfmt.so", "libtomlplusplus.so", "libutf8proc.so")
THEIR_SYMBOLS = re.compile(r"3tbb|3fmt|4toml|^_*TBB_|^scalable_|^utf8proc_")
EVERYWHERE = ("libgcc_s.so.1", "libz.so.1")

# A toolchain may bring its own of these, as conda-forge's does.
RUNTIME = "libstdc++.so.6"
ICONV = "libiconv.so.2"
LICENSES = {"libstdc++": RUNTIME, "GPL-3": RUNTIME, "libiconv": ICONV}

# Names that patchelf cannot change. Each gives way to one of the same length.
# oneTBB would open its optional parts by name, and get another copy's.
OPTIONAL_PARTS = {b"libtbbmalloc.so": b"no_tbbmalloc.so", b"libtbbbind": b"no_tbbbind", b"libirml.so": b"no_irml.so"}
# These versions would be taken for a demand on the system's C++ runtime.
RUNTIME_VERSIONS = {b"GLIBCXX_3.4": b"OWN_CXX_3.4", b"CXXABI_1.3": b"OWNABI_1.3"}


def libraries_of(program: Path) -> dict[str, Path]:
    """By SONAME."""
    listing = subprocess.check_output(["ldd", program], text=True)
    return {soname: Path(path).resolve() for soname, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def is_of_system(library: Path) -> bool:
    return str(library).startswith(("/usr/lib", "/lib"))


def is_carried(soname: str, library: Path) -> bool:
    return soname.startswith(DEPENDENCIES) or (soname in (RUNTIME, ICONV) and not is_of_system(library))


def other_folders(libraries: dict[str, Path]) -> list[str]:
    """Of any further library that was linked. Such a wheel is not manylinux, but must run where it was built."""
    further = (path for soname, path in libraries.items() if not is_carried(soname, path) and soname not in EVERYWHERE)
    return sorted({str(path.parent) for path in further if not is_of_system(path)})


def private_name(soname: str) -> str:
    return soname.replace(".so", "-manyfit.so", 1)


def private_symbols(soname: str, library: Path) -> set[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        if soname.startswith(DEPENDENCIES):  # they also define some of the runtime's templates
            return {symbol.name for symbol in symbols if THEIR_SYMBOLS.search(symbol.name)}
        return {symbol.name for symbol in symbols if isinstance(symbol["st_shndx"], int)}  # all that it defines


def patchelf(file: Path, *arguments: str) -> None:
    subprocess.check_call(["patchelf", *arguments, file])


def look_in(file: Path, *folders: str) -> None:
    """A RUNPATH would hide conda's C++ runtime, and the system's, once loaded, is too old for conda's packages."""
    patchelf(file, "--force-rpath", "--set-rpath", ":".join(folders))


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
    parser.add_argument("--licenses", type=Path, help="where the licences of the toolchain's libraries go")
    parser.add_argument("--given", help="as for licenses.py")
    arguments = parser.parse_args()

    (extension,) = arguments.package.glob("_core*.so")
    program = arguments.package / "bin/manyfit"
    loaded = libraries_of(program)
    carried = {soname: library for soname, library in loaded.items() if is_carried(soname, library)}
    if arguments.licenses:
        needed = {name: carried[soname] for name, soname in LICENSES.items() if soname in carried}
        copy_licenses(needed, arguments.licenses, arguments.given)
    carry(carried, [extension, program], arguments.package / "lib", arguments.strip)
    look_in(extension, "$ORIGIN/lib", *other_folders(loaded))
    look_in(program, "$ORIGIN/../lib", *other_folders(loaded))


if __name__ == "__main__":
    main()
