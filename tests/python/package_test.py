import ast
import subprocess
import sys
from pathlib import Path

import manyfit
from manyfit import _core


def test_a_stack_needs_only_numpy():
    script = "import sys, manyfit; manyfit.Stack(inputs=1).predict([[1]]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "pandas", "scipy", "torch", "jax"}


def test_every_public_name_is_there_and_documented():
    assert set(manyfit.__all__) < set(dir(manyfit))
    assert all(getattr(manyfit, name).__doc__ for name in manyfit.__all__)
    assert not hasattr(manyfit, "absent")


def test_the_stub_names_what_the_extension_has():
    def declared(node):
        names = (getattr(getattr(each, "target", None), "id", getattr(each, "name", "_")) for each in node.body)
        return {name for name in names if not name.startswith("_")}

    def present(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    stub = ast.parse(Path(manyfit.__file__).with_name("_core.pyi").read_text())
    assert declared(stub) == present(_core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and not node.bases:
            assert declared(node) == present(getattr(_core, node.name))


def test_the_module_is_the_command(command):
    assert command("--version") == f"manyfit {manyfit.__version__}\n"
    assert isinstance(manyfit.devices()[0], manyfit.Device)
    assert manyfit.devices()[0].name in command("devices")
    assert subprocess.run([sys.executable, "-m", "manyfit", "train"], capture_output=True, check=False).returncode == 2
