"""The numbers of a value that is made of constants. They decide how an index or a branch is imported, but do not
enter the trace, where an array that depends on the rows would tie it to one batch size."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._trace.trace import Array, Value

_FUNCTIONS = "add subtract multiply divide power floor sqrt abs maximum minimum less less_equal equal where"


def _places_of_taps(y: Value) -> Array:
    axis, taps, stride, dilation = y.attribute
    return np.asarray(stride * np.arange(y.shape[axis])[:, None] + dilation * np.arange(taps))


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: lambda y, *operands: getattr(np, y.op)(*operands) for name in _FUNCTIONS.split()},
    "constant": lambda y: y.attribute,
    "arange": lambda y: np.arange(y.size),
    "cast": lambda y, x: x != 0 if y.kind == "boolean" else np.trunc(x) if y.kind == "integer" else x,
    "wrap": lambda y, x: y.attribute.wrap(x),
    "reshape": lambda y, x: x.reshape(y.shape),
    "broadcast": lambda y, x: np.broadcast_to(x, y.shape),
    "transpose": lambda y, x: x.transpose(y.attribute),
    "slice": lambda y, x: x.take(y.attribute[1] + np.arange(y.shape[y.attribute[0]]), y.attribute[0]),
    "windows": lambda y, x: x.take(_places_of_taps(y), y.attribute[0]),
    "concatenate": lambda y, *parts: np.concatenate(parts, y.attribute),
    "gather": lambda y, x, indices: np.take_along_axis(x, indices.astype(int), y.attribute),
}


class Known:
    def __init__(self, given: Callable[[Value], Any] | None = None) -> None:
        """`given` has the numbers of the step and the variables, if values that depend on those are to be known."""
        self._given = given
        self._found: dict[Value, Array | None] = {}

    def __call__(self, value: Value) -> Array | None:
        if value.varies and not self._given:
            return None
        waiting = [value]  # an unrolled loop is too deep for recursion
        while waiting:
            missing = [each for each in waiting[-1].operands if each not in self._found]
            if missing and waiting[-1].op in _FORMULAS:
                waiting += missing
            elif (ready := waiting.pop()) not in self._found:
                self._found[ready] = self._compute(ready)
        return self._found[value]

    def _compute(self, value: Value) -> Array | None:
        if self._given and value.op in ("step", "variable"):
            return np.asarray(self._given(value), np.float64)
        operands = [self._found.get(each) for each in value.operands]
        if value.op not in _FORMULAS or any(each is None for each in operands):
            return None
        with np.errstate(all="ignore"):
            return np.asarray(_FORMULAS[value.op](value, *operands), np.float64)

    def number(self, value: Value) -> float | None:
        """If it is one number, however often that is repeated."""
        bare = under_views(value)
        numbers = self(bare) if bare.size == 1 else None
        return None if numbers is None else numbers.item()


def under_views(x: Value) -> Value:
    while x.op in ("reshape", "broadcast", "transpose"):
        x = x.operands[0]
    return x
