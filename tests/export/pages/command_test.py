"""The command that the pages give must make the same file again."""

import html
import json
import os
import re
import subprocess

import pytest
from gallery import MODELS, PROGRAM


def command_in_notebook(file):
    names = {"print": lambda text: None}
    exec("".join(json.loads(file.read_text())["cells"][-1]["source"]), names)
    return names["COMMAND"]


def command_in_report(file):
    return html.unescape(re.search("<pre>(.*)</pre>", file.read_text(), re.DOTALL)[1])


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("crowd")])
def test_the_command_makes_the_model_again(gallery, name):
    command = command_in_notebook(gallery.export(name, ".ipynb"))
    assert command == command_in_report(gallery.export(name, ".html")).replace("\\\n", "")

    result = gallery.folder / "reproduced.safetensors"
    result.unlink(missing_ok=True)
    path = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", command], cwd=gallery.folder, env=os.environ | path, check=True)
    assert result.read_bytes() == gallery.model(name).read_bytes()
    assert not (gallery.folder / "owned").exists()


@pytest.mark.parametrize("name", ["tested", "diverged", "averaged"])
def test_one_run_is_one_command(gallery, name):
    assert command_in_report(gallery.export(name, ".html")).count("manyfit ") == 1
