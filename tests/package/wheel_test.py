"""Builds the wheel as pip does, and uses it in a new environment outside the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ["MANYFIT_BUILD"])
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
CLEAN = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    environment = CLEAN | {
        "CXX": re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1],
        "CMAKE_CXX_COMPILER_LAUNCHER": f"{sys.executable};-S;{HERE / 'reuse_object.py'};{BUILD}",
        "CMAKE_ARGS": "-DMANYFIT_CUDA=OFF",
    }
    command = [*PIP, "wheel", "--verbose", "--no-build-isolation", "--no-deps", "--wheel-dir", folder, ROOT]
    subprocess.run(command, env=environment, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """The dependencies are borrowed from this Python, so that no network is needed."""
    home = tmp_path_factory.mktemp("home")
    venv.create(home, symlinks=True)
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-deps", wheel], env=CLEAN, check=True)
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home


def run(home, *command):
    return subprocess.check_output(command, cwd=home, env=CLEAN, text=True)


def test_it_holds_the_package_and_nothing_else(wheel):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")]
    assert {"manyfit/py.typed", "manyfit/_core.pyi", "manyfit/bin/manyfit"} < set(names)
    assert all(re.match(r"manyfit(/|-.*\.dist-info/)", name) for name in names)
    assert not [name for name in names if name.endswith((".a", ".hpp", ".cpp", ".pyc"))]
    assert len([name for name in names if "libtbb." in name]) == 1


@pytest.mark.skipif(not Path("/usr/share/doc/libtbb-dev/copyright").exists(), reason="oneTBB is not Debian's")
def test_it_has_the_licence_of_onetbb(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    for ending in ("licenses/libtbb-dev/copyright", "licenses/Apache-2.0"):
        assert any(name.endswith(ending) for name in names)


def test_the_command_trains_and_python_predicts(home):
    houses = ROOT / "examples/data/houses.csv"
    run(home, home / "bin/manyfit", "train", houses, "--target=price", "--recipe=plain", "--epochs=10")
    script = f"""
import manyfit, pandas
frame = pandas.read_csv({str(houses)!r})
print(manyfit.__file__, manyfit.load("houses.safetensors").score(frame, frame["price"]), sep="\\n")
"""
    place, score = run(home, home / "bin/python", "-c", script).splitlines()
    assert Path(place).is_relative_to(home)
    assert float(score) > 0.8


def test_it_runs_on_the_libraries_that_it_carries(home):
    maps = run(home, home / "bin/python", "-c", "import manyfit; print(open('/proc/self/maps').read())")
    (program,) = home.glob("lib/python*/site-packages/manyfit/bin/manyfit")
    for listing in (maps, run(home, "ldd", program)):
        places = re.findall(r"/\S*/lib(?:tbb|fmt|tomlplusplus)\.so\S*", listing)
        assert any("libtbb" in place for place in places)
        assert all(Path(place).is_relative_to(home) for place in places)
