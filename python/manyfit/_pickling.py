"""In a pickle, a model is the bytes of its file."""

import copyreg
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import _core


def from_bytes(content: bytes) -> _core.Ensemble:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled.safetensors")
        path.write_bytes(content)
        return _core.load(path)


def _reduce(model: _core.Ensemble) -> tuple[Callable[[bytes], _core.Ensemble], tuple[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled.safetensors")
        model.save(path)
        return from_bytes, (path.read_bytes(),)


def register() -> None:
    copyreg.pickle(_core.Ensemble, _reduce)
