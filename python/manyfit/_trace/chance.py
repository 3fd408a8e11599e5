"""Random numbers from NumPy or Python, which a trace would freeze."""

import pickle
import random
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from .trace import Line, refusal

T = TypeVar("T")

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    str(Path(__file__).parents[1]),
    "<frozen",
)

WAY_OUT = (
    "A trace would keep one draw for all steps and members. Draw with torch.rand and its like, or with jax.random and "
    "a parameter `key`. A parameter `step` gives the step's number."
)


def is_the_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(NOT_THE_USERS)


def _generators_near(function: Any) -> list[Any]:
    near = list(getattr(function, "__globals__", {}).values())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # an empty one
            near.append(cell.cell_contents)
    return [each for each in near if issubclass(type(each), _GENERATORS) and type(each) is not random.SystemRandom]


def _line_that_changes(state: Callable[[], Any], run: Callable[[], Any]) -> Line | None:
    before, last = state(), None
    found: Line | None = None

    def follow(frame: FrameType, _event: str, _argument: Any) -> Any:
        nonlocal last, found
        if not is_the_users(frame):
            return None
        if found is None and state() != before:
            found = last
        last = Line(frame.f_code.co_filename, frame.f_lineno)
        return follow

    previous = sys.gettrace()
    sys.settrace(follow)
    try:
        run()
    finally:
        sys.settrace(previous)
    return found


def without_chance(run: Callable[[], T], function: Any) -> T:
    """Refuses a run that draws from a global generator, or from one that `function` can name. Any other shows only as a
    difference between two runs."""
    generators = _generators_near(function)

    def state() -> Any:
        _, key, *place = np.random.get_state()
        return np.asarray(key).tobytes(), place, random.getstate(), pickle.dumps(generators)

    before = state()
    result = run()
    # Only a second time proves it: an import or another thread may have drawn.
    if state() != before and (line := _line_that_changes(state, run)):
        raise refusal("This draws random numbers from NumPy or Python.", line, WAY_OUT)
    return result
