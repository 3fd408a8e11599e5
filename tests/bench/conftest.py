import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))


@pytest.fixture
def real_build():
    return Path(os.environ.get("MANYFIT_BUILD", ROOT / "build"))
