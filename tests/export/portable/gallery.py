"""The models of gallery.cpp, for tests that are run as `TEST.py PROGRAM WRITE_GALLERY`."""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM, WRITE_GALLERY = (str(Path(sys.argv.pop(1)).resolve()) for _ in range(2))
ROOT = Path(__file__).resolve().parents[3]


def array_of(cells):
    is_text = isinstance(cells["values"][0], str)
    values = np.array(cells["values"], dtype=object if is_text else float)
    return values.reshape(-1, cells["width"]) if cells["width"] > 1 else values


class Exhibit:
    def __init__(self, path):
        self.path = path
        self._facts = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        self.is_array = self._facts["is_array"]
        self.has_own_network = self._facts["has_own_network"]
        self.inputs = {name: array_of(cells) for name, cells in self._facts["inputs"].items()}
        if self.is_array:
            self.inputs["x"] = self.inputs["x"].astype(np.float32).reshape(-1, *self._facts["row_shape"])
        self.outputs = {name: array_of(cells) for name, cells in self._facts["outputs"].items()}

    def check(self, name, actual):
        expected = self.outputs[name]
        assert actual.shape == expected.shape, f"{name} is {actual.shape}, not {expected.shape}"
        if expected.dtype == object:
            np.testing.assert_array_equal(actual.astype(str), expected.astype(str), err_msg=name)
            return
        middle = np.median(expected)  # so that a large shift loosens nothing
        absolute, relative = self._facts["outputs"][name]["tolerance"], self._facts["relative_tolerance"]
        np.testing.assert_allclose(actual - middle, expected - middle, relative, absolute, err_msg=name)


class GalleryTest(unittest.TestCase):
    EXTENSION = ""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        subprocess.run([WRITE_GALLERY, cls.folder, cls.EXTENSION], check=True)
        cls.exhibits = {path.stem: Exhibit(path) for path in sorted(cls.folder.glob("*" + cls.EXTENSION))}
        assert len(cls.exhibits) > 30

    def manyfit(self, *arguments):
        return subprocess.run([PROGRAM, *arguments], cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def predictions(self, *arguments):
        return json.loads(self.manyfit("predict", *arguments, "--json"))["predictions"]

    def run_recipe(self, mentioning, **variables):
        """Runs the Python example in docs/export.md that has this text, and returns its variables."""
        examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(encoding="utf-8"), re.DOTALL)
        (source,) = (example for example in examples if mentioning in example)
        exec(source.replace(mentioning, str(self.folder / mentioning)), variables)
        return variables
