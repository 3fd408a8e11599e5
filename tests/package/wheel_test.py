"""Builds the wheel as pip does, from a git URL, and uses it in a new environment outside the checkout."""

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ["MANYFIT_BUILD"])
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M))
HAS_CUDA = "manyfit_cuda_kernels" in (BUILD / "compile_commands.json").read_text()
NEIGHBOUR = str(BUILD / "tests/package/libneighbour.so")
README_EXAMPLE = next(
    code for code in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S) if "pandas" in code
)
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "LD_LIBRARY_PATH") and not name.startswith("GIT_")
}


def run(folder, *command, **environment):
    return subprocess.check_output(command, cwd=folder, env=CLEAN | environment, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """It holds just the sdist, which is so tested too."""
    folder = tmp_path_factory.mktemp("repository")
    script = f"import backend; backend.build_sdist({str(folder)!r})"
    run(ROOT, sys.executable, "-B", "-c", script, PYTHONPATH="python/wheel")
    (sdist,) = folder.glob("*.tar.gz")
    run(folder, "tar", "--extract", "--strip-components=1", "--no-same-owner", "--file", sdist)
    sdist.unlink()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message=The sdist"]):
        run(folder, *git, *command)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    launcher = f"{sys.executable};-S;{HERE / 'reuse_object.py'};{BUILD}"
    same = ["CMAKE_CXX_COMPILER", "MANYFIT_UNITY"]
    same += ["CMAKE_CUDA_COMPILER", "MANYFIT_CUBLAS_INCLUDE_DIR"] if HAS_CUDA else []
    options = [f"-D{name}={CACHE[name]}" for name in same] + ([] if HAS_CUDA else ["-DMANYFIT_CUDA=OFF"])
    subprocess.check_call(
        [*PIP, "wheel", "--verbose", "--no-build-isolation", "--no-deps", f"git+{repository.as_uri()}"],
        cwd=folder,
        env=CLEAN
        | {"CMAKE_ARGS": shlex.join(options)}
        | {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("CXX", "CUDA")},
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """The dependencies are borrowed from this Python, so that no network is needed."""
    home = tmp_path_factory.mktemp("home")
    venv.create(home, symlinks=True)
    run(home, *PIP, "--python", home / "bin/python", "install", "--no-deps", wheel)
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shutil.copytree(ROOT / "examples/data", home / "examples/data")
    return home


@pytest.fixture(scope="module")
def package(home):
    (package,) = home.glob("lib/python*/site-packages/manyfit")
    return package


def test_auditwheel_agrees_with_its_manylinux_tag(wheel):
    report = " ".join(run(ROOT, sys.executable, "-m", "auditwheel", "show", wheel).split())
    tag = re.search(r'consistent with the following platform tag: "(.*?)"', report)[1]
    assert tag.startswith("manylinux_")
    assert tag in wheel.name


def test_it_holds_the_package_and_nothing_else(wheel, package):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")]
    assert {"manyfit/py.typed", "manyfit/_core.pyi", "manyfit/bin/manyfit", "manyfit/manyfit_mpi.c"} < set(names)
    assert all(re.match(r"manyfit(/|-.*\.dist-info/)", name) for name in names)
    sources = [name for name in names if name.endswith((".a", ".hpp", ".cpp", ".pyc"))]
    assert sources == ["manyfit/share/manyfit/parquet/manyfit_parquet.cpp"]
    carried = {library.name.partition("-manyfit.so")[0] for library in (package / "lib").iterdir()}
    assert carried - {"libtomlplusplus", "libstdc++", "libiconv"} == {"libtbb", "libfmt", "libutf8proc"}


def test_its_command_reads_parquet_after_the_advice(home):
    pytest.importorskip("pyarrow")
    pytest.importorskip("pandas").read_csv(home / "examples/data/houses.csv").to_parquet(home / "t.parquet")
    environment = CLEAN | {"HOME": str(home), "PATH": f"{home / 'bin'}:{CLEAN['PATH']}"}
    command = [home / "bin/manyfit", "inspect", home / "t.parquet"]
    refusal = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    subprocess.check_call(refusal.rsplit(": ", 1)[1], shell=True, env=environment)
    assert b"800 rows" in subprocess.check_output(command, env=environment)


@pytest.mark.skipif(not HAS_CUDA, reason="this build has no CUDA")
def test_it_has_the_cuda_engines(package):
    for file in (*package.glob("_core*.so"), package / "bin/manyfit"):
        assert b".nv_fatbin" in file.read_bytes()


def test_it_has_the_licence_of_each_library_in_its_notice(package):
    (folder,) = package.parent.glob("manyfit-*.dist-info/licenses")
    names = set(re.findall(r"^(\S+)  .*https://", (folder / "python/NOTICE").read_text(), re.M))
    if not HAS_CUDA:
        names.remove("cuda-runtime")
    names -= {name for name in ("libstdc++", "libiconv") if not any(package.glob(f"lib/{name}*"))}
    assert names == {path.name for path in folder.iterdir()} - {"LICENSE", "python", "GPL-3"}
    texts = {
        name: " ".join(file.read_text() for file in (folder / name).rglob("*") if file.is_file()) for name in names
    }
    assert all(re.search("(?i)warranty|warranties|exception", text) for text in texts.values())
    assert "TERMS AND CONDITIONS FOR USE" in texts["oneTBB"]  # Debian's own file only refers to Apache's


def test_a_missing_licence_is_refused_until_it_is_given(tmp_path):
    command = [sys.executable, ROOT / "python/wheel/licenses.py", "fmt=libfmt.so", "--licenses=out", "--given=given"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode != 0
    assert re.search(r"fmt \(libfmt.so\).*MANYFIT_LICENSES=FOLDER", refused.stderr, re.S)

    (tmp_path / "given/fmt").mkdir(parents=True)
    (tmp_path / "given/fmt/LICENSE").write_text("MIT")
    run(tmp_path, *command)
    assert (tmp_path / "out/fmt/LICENSE").read_text() == "MIT"


def test_the_command_runs_on_the_libraries_that_it_carries(home, package):
    (home / "quick.toml").write_text('recipe = "plain"\nepochs = 10\n')
    command, houses = home / "bin/manyfit", "examples/data/houses.csv"
    run(home, command, "train", houses, "--target=price", "--config=quick.toml")
    assert len(run(home, command, "predict", "houses.safetensors", houses).splitlines()) > 100
    places = re.findall(r"lib(?:tbb|fmt|toml)\S* => (\S+)", run(home, "ldd", package / "bin/manyfit"))
    assert places
    assert all(Path(place).is_relative_to(package) for place in places)


OTHERS = f"""
import ctypes, sklearn.cluster
neighbour = ctypes.CDLL({NEIGHBOUR!r})
neighbour.onetbb_file.restype = ctypes.c_char_p
assert neighbour.sum_below(1000) == 499500
assert list(sklearn.cluster.KMeans(2, init=[[0], [9]]).fit_predict([[0], [1], [9]])) == [0, 0, 1]
"""
if find_spec("torch"):
    OTHERS += "import torch; assert (torch.ones(256, 256) @ torch.ones(256, 256)).mean() == 256\n"

REPORT = """
import json
score = model.score(houses.drop(columns="price"), houses["price"])
print(json.dumps([manyfit.__file__, neighbour.onetbb_file().decode(), score, mean.tolist(), std.tolist()]))
"""


def test_the_readme_runs_before_and_after_other_libraries(home, package):
    before, after = (
        json.loads(run(home, home / "bin/python", "-c", script + REPORT))
        for script in (README_EXAMPLE + OTHERS, OTHERS + README_EXAMPLE)
    )
    assert before == after
    place, others_onetbb, score, *_ = before
    assert Path(place).is_relative_to(package)
    assert not Path(others_onetbb).is_relative_to(package)
    assert score > 0.8


def test_a_global_onetbb_gets_none_of_its_calls(home, package, tmp_path):
    script = f"""
import ctypes
ctypes.CDLL({NEIGHBOUR!r}, ctypes.RTLD_GLOBAL)
import manyfit, pandas
houses = pandas.read_csv("examples/data/houses.csv")
manyfit.EnsembleRegressor(recipe="plain", epochs=1, threads=2).fit(houses.drop(columns="price"), houses["price"])
"""
    run(home, home / "bin/python", "-c", script, LD_DEBUG="bindings,files", LD_DEBUG_OUTPUT=str(tmp_path / "log"))
    log = "".join(file.read_text() for file in tmp_path.iterdir())
    ours = re.escape(str(package))
    called = set(re.findall(rf"binding file {ours}\S+ \S+ to (\S+/lib(?:tbb|fmt)\S+)", log))
    assert called
    assert all(Path(file).is_relative_to(package) for file in called)
    assert not re.findall(rf"file=\S*lib(?:tbb|irml)\S* \S+  dynamically loaded by {ours}", log)
