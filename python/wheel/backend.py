"""pip's build backend: scikit-build-core's, and then auditwheel names the oldest Linux that the wheel runs on."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from scikit_build_core import build  # type: ignore[import-not-found]
from scikit_build_core.build import *  # type: ignore[import-not-found]  # noqa: F403 (the other hooks)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # Without build isolation, patchelf is in an environment that need not be active.
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    with TemporaryDirectory() as scratch:
        wheel = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        if sys.platform == "linux":
            wheel = tagged(wheel, Path(scratch, "tagged"))
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def tagged(wheel: Path, folder: Path) -> Path:
    """A wheel that cannot be manylinux keeps the tag `linux`, and still installs on the machine that built it."""
    if subprocess.call([sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", folder, wheel]) == 0:
        (repaired,) = folder.iterdir()
        # What auditwheel adds comes without a licence, and may be the MPI that a compiler's wrapper links.
        added = [name for name in ZipFile(repaired).namelist() if name.startswith("manyfit.libs/lib")]
        if not added:
            return repaired
        print("warning: these libraries stay out of the wheel:", *added, file=sys.stderr)
    print(f"warning: {wheel.name} is not manylinux, and is only for this machine.", file=sys.stderr)
    return wheel
