import os
import subprocess
import sys

import numpy as np
import pytest

from common import HOUSES


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::manyfit.Notice")  # so each one is expected by name
    config.addinivalue_line("filterwarnings", "error:.*do not sum to one")


@pytest.fixture
def line():
    """X and y, with a noise of 0.1."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3), np.float32)
    return X, X @ np.array([1, -2, 0.5]) + 0.1 * rng.standard_normal(300)


@pytest.fixture
def houses():
    return pytest.importorskip("pandas").read_csv(HOUSES)


@pytest.fixture
def command(tmp_path):
    """Runs `python -m manyfit` in the test's folder, and gives its standard output."""

    def run(*words):
        words = [sys.executable, "-m", "manyfit", *map(os.fspath, words)]
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run
