"""Where in the user's code something happened, and JAX's errors of tracing as refusals."""

import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import jax

from .._trace.trace import Line, refusal

_LIBRARIES = ("jax", "flax", "equinox", "optax", "jaxtyping", "haiku", "chex", "einops", "numpy", "manyfit")


@cache
def _is_users(file: str) -> bool:
    path = Path(file)
    homes = [home for name in _LIBRARIES for home in getattr(sys.modules.get(name), "__path__", ())]
    is_standard = path.parent == Path(sysconfig.get_path("stdlib")) or file.startswith(("<frozen", "<string>"))
    return not is_standard and not any(map(path.is_relative_to, homes))


def _line_at(code: CodeType, offset: int) -> Line:
    numbers = (number for start, end, number in code.co_lines() if start <= offset < end)
    return Line(code.co_filename, next(numbers, None) or code.co_firstlineno)


def line_of(equation: Any) -> Line | None:
    """None inside a library's function. JAX caches those, so the frames beyond them may be an earlier caller's."""
    frames = equation.source_info.traceback
    for code, offset in zip(*frames.raw_frames(), strict=True) if frames else ():
        if _is_users(code.co_filename):
            return _line_at(code, offset)
        if code.co_name.startswith("trace_to_jaxpr"):
            break
    return None


def _line_of_error(error: Exception) -> Line | None:
    lines = [Line(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    return next((line for line in reversed(lines) if _is_users(line.file)), None)


_ADVICE = {
    jax.errors.TracerBoolConversionError: (
        "A Python branch depends on the data, the weights or the step, and a trace would keep only one side of it.",
        "Use jnp.where or jax.lax.cond.",
    ),
    jax.errors.TracerArrayConversionError: (
        "NumPy is given a traced array, and what it does cannot be traced.",
        "Use jax.numpy. To index a NumPy array, first pass it through jnp.asarray.",
    ),
    jax.errors.TracerIntegerConversionError: (
        "A traced array is used as a Python integer, which a trace would freeze.",
        "Index an array in place of a list, and give loops and shapes a fixed size.",
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "Indexing with a boolean mask gives a shape that depends on the data.",
        "Keep the shape with jnp.where(mask, x, 0), or pass where=mask to the reduction.",
    ),
    jax.errors.ConcretizationTypeError: (
        "A traced array is turned into a Python number, as by .item(), float() or a shape that depends on it.",
        "Keep it an array. To record it, return it in a dict beside the loss.",
    ),
}


@contextmanager
def refusing_concrete_values() -> Iterator[None]:
    try:
        yield
    except tuple(_ADVICE) as error:
        problem, way_out = next(texts for kind, texts in _ADVICE.items() if isinstance(error, kind))
        raise refusal(problem, _line_of_error(error), way_out) from None
