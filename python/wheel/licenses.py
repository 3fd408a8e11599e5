"""Copies the licence of each library in a wheel from the package that the build took the library from."""

import json
import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

# Licences that no package manager can be asked for, as seen from some folder above the library.
NEARBY = {
    "nanobind": ["nanobind-*.dist-info/licenses/*"],
    "cuda-runtime": [
        "nvidia_cuda_runtime*.dist-info/**/License.txt",
        "dist-info/nvidia_cuda_runtime*/**/License.txt",
        "EULA.txt",
    ],
    "robin-map": ["robin_growth_policy.h"],  # nanobind's package has its licence only at the top of the headers
    # Every copy of the C++ runtime is under the GPL with the same exception, so the system's texts will do.
    "libstdc++": ["share/licenses/libstdc++/*", "usr/share/doc/libstdc++6/copyright", "usr/share/licenses/libgcc/*"],
    "GPL-3": ["usr/share/common-licenses/GPL-3", "usr/share/licenses/libgcc/COPYING3"],
}


def from_nearby(name: str, file: Path) -> list[Path]:
    for folder in file.parents:
        for pattern in NEARBY.get(name, []):
            if texts := list(folder.glob(pattern)):
                return texts
    return []


def from_conda(file: Path) -> list[Path]:
    """conda leaves licences in its cache of packages."""
    for prefix in file.parents:
        for record in prefix.glob("conda-meta/*.json"):
            package = json.loads(record.read_text())
            if str(file.relative_to(prefix)) in package["files"]:
                return list(Path(package["extracted_package_dir"], "info/licenses").glob("*"))
    return []


def from_debian(file: Path) -> list[Path]:
    """The copyright file, and the common texts that it refers to."""
    if not shutil.which("dpkg-query"):
        return []
    owner = subprocess.run(["dpkg-query", "--search", file], capture_output=True, text=True).stdout.partition(":")[0]
    notice = Path("/usr/share/doc", owner, "copyright")
    if not owner or not notice.exists():
        return []
    common = set(re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", notice.read_text(errors="replace")))
    return [notice, *filter(Path.exists, map(Path, common))]


def find_license(name: str, file: Path, given: str | None) -> list[Path]:
    texts = list(Path(given, name).glob("*")) if given else []
    return texts or from_nearby(name, file) or from_conda(file) or from_debian(file)


def copy_licenses(libraries: dict[str, Path], destination: Path, given: str | None) -> None:
    """`libraries` has one file of each, by which its package is known."""
    licenses = {name: find_license(name, file.resolve(), given) for name, file in libraries.items()}
    if missing := [f"  {name} ({libraries[name]})\n" for name, texts in licenses.items() if not texts]:
        sys.exit(
            f"A wheel carries the licences of its libraries, and none was found for:\n{''.join(missing)}"
            "Put each one's text in FOLDER/NAME/, and give pip -C cmake.define.MANYFIT_LICENSES=FOLDER.\n"
            "A build that you pass on to nobody can do without: -C cmake.define.MANYFIT_LICENSES=OFF"
        )
    for name, texts in licenses.items():
        (destination / name).mkdir(parents=True, exist_ok=True)
        for text in texts:
            if text.is_dir():
                shutil.copytree(text, destination / name / text.name, dirs_exist_ok=True)
            elif text.suffix == ".h":
                (destination / name / "LICENSE").write_text(text.read_text().partition("#ifndef")[0])
            else:
                shutil.copyfile(text, destination / name / text.name)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", metavar="NAME=FILE")
    parser.add_argument("--licenses", type=Path, required=True, help="where they go")
    parser.add_argument("--given", help="a folder whose NAME/ has the licence of NAME")
    arguments = parser.parse_args()
    libraries = {name: Path(file) for name, _, file in (word.partition("=") for word in arguments.libraries)}
    copy_licenses(libraries, arguments.licenses, arguments.given)


if __name__ == "__main__":
    main()
