"""What a function did to one member and one batch. Its shapes are plain numbers: `listing.py` finds the rows."""

import linecache
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._messages import InputError

Array = NDArray[Any]
Shape = tuple[int, ...]
Kind = Literal["boolean", "integer", "real"]
KINDS: tuple[Kind, ...] = ("boolean", "integer", "real")
"""From the narrowest to the widest."""

MAX_INTEGER = 2**24
"""Engines keep integers in floats."""


def kind_of(array: Array) -> Kind:
    return "boolean" if array.dtype.kind == "b" else "integer" if array.dtype.kind in "iu" else "real"


class Variable(NamedTuple):
    """Something that each member has of its own: a parameter if it is trained, and otherwise a state."""

    name: str
    shape: Shape
    kind: Kind = "real"
    trained: bool = True
    aliases: tuple[str, ...] = ()
    """The further names of a tied weight."""


class Line(NamedTuple):
    """Of the user's code."""

    file: str
    number: int


def refusal(problem: str, line: Line | None, way_out: str) -> InputError:
    """`problem` names the operation. Both texts are whole sentences."""
    if line is None:
        return InputError(f"{problem} {way_out}")
    text = linecache.getline(*line).strip()
    place = [f'  File "{line.file}", line {line.number}', *[f"    {text}"] * bool(text)]
    return InputError("\n".join([problem, *place, way_out]))


class Value:
    """One operation and its result. `ops.py` makes them, and gives them their arithmetic."""

    __slots__ = ("attribute", "differentiable", "kind", "line", "op", "operands", "reads", "shape", "trace", "varies")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to the operators here

    def __init__(
        self, trace: "Trace", op: str, operands: Sequence["Value"], shape: Shape, kind: Kind, attribute: Any = None
    ) -> None:
        self.trace, self.op, self.operands = trace, op, tuple(operands)
        self.shape, self.kind, self.attribute = shape, kind, attribute
        self.line = trace.line
        self.reads: bool = op in ("input", "variable")
        """Whether it depends on the batch or on the member's variables."""
        self.varies: bool = self.reads or op in ("step", "uniform", "cotangent")
        """Whether it can differ between members, batches or steps."""
        self.differentiable: bool = False
        """Whether a gradient by it can reach something whose gradient is wanted."""
        for each in self.operands:
            self.reads |= each.reads
            self.varies |= each.varies
            self.differentiable |= each.differentiable
        self.differentiable &= kind == "real" and op not in ("stop_gradient", "cotangent")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op}: {self.kind} {list(self.shape)}>"

    def _apply(self, name: str, *operands: Any) -> "Value":
        from . import ops

        result: Value = getattr(ops, name)(*operands)
        return result

    # fmt: off
    def __neg__(self) -> "Value": return self._apply("multiply", self, -1)
    def __invert__(self) -> "Value": return self._apply("logical_not", self)
    def __add__(self, other: Any) -> "Value": return self._apply("add", self, other)
    def __radd__(self, other: Any) -> "Value": return self._apply("add", other, self)
    def __sub__(self, other: Any) -> "Value": return self._apply("subtract", self, other)
    def __rsub__(self, other: Any) -> "Value": return self._apply("subtract", other, self)
    def __mul__(self, other: Any) -> "Value": return self._apply("multiply", self, other)
    def __rmul__(self, other: Any) -> "Value": return self._apply("multiply", other, self)
    def __truediv__(self, other: Any) -> "Value": return self._apply("divide", self, other)
    def __rtruediv__(self, other: Any) -> "Value": return self._apply("divide", other, self)
    def __pow__(self, other: Any) -> "Value": return self._apply("power", self, other)
    def __and__(self, other: Any) -> "Value": return self._apply("logical_and", self, other)
    def __or__(self, other: Any) -> "Value": return self._apply("logical_or", self, other)
    def __lt__(self, other: Any) -> "Value": return self._apply("less", self, other)
    def __gt__(self, other: Any) -> "Value": return self._apply("less", other, self)
    def __le__(self, other: Any) -> "Value": return self._apply("less_equal", self, other)
    def __ge__(self, other: Any) -> "Value": return self._apply("less_equal", other, self)
    # fmt: on


class Reference(NamedTuple):
    """What the framework itself computes."""

    results: Sequence[Array]
    gradients: Sequence[Array | None]
    """By each variable and then by each input. None stands for zero, or for one that is not wanted."""
    updates: dict[int, Array]


@dataclass
class Trace:
    results: list[Value] = field(default_factory=list)
    """A loss and then its recorded values, or a network's outputs."""
    structure: Any = None
    """For a loss, the names of the recorded values. For a network, how its outputs nest: see `nesting.py`."""
    updates: dict[int, Value] = field(default_factory=dict)
    """New values of states, by their places among the variables."""
    reference: Callable[[Sequence[Array | None]], Reference] | None = None
    """Takes a gradient by each result, or None for zero. It is called at most once."""
    network_inputs: list[Array] | None = None
    """For a loss: arrays like those that it gave the network, if that is known."""
    fingerprint: Hashable = None
    """If two traces of a source have the same one, other than None, they have the same operations."""

    variables: list[Value] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)
    line: Line | None = None
    """Of the operations that are being added."""
    has_negative_data: bool = False
    """Whether any integer of the data, in this batch or another, is below zero."""

    def declare(self, variables: Sequence[Variable], inputs: Sequence[Array], by_inputs: bool = False) -> None:
        """`by_inputs` says whether gradients by the real inputs are wanted."""
        for place, variable in enumerate(variables):
            self.variables.append(Value(self, "variable", (), variable.shape, variable.kind, place))
            self.variables[-1].differentiable = variable.trained
        for place, array in enumerate(inputs):
            self.inputs.append(Value(self, "input", (), array.shape, kind_of(array), place))
            self.inputs[-1].differentiable = by_inputs and kind_of(array) == "real"

    def release(self) -> None:
        """Frees the framework's arrays at once. A trace and its values form cycles, which wait for the collector."""
        self.results, self.updates, self.variables, self.inputs, self.reference = [], {}, [], [], None

    def needed(self) -> list[Value]:
        """All that the results and updates are made of, each after its operands."""
        ordered: dict[Value, None] = {}
        waiting = [(value, False) for value in reversed([*self.results, *self.updates.values()])]
        while waiting:
            value, is_ready = waiting.pop()
            if is_ready:
                ordered[value] = None
            elif value not in ordered:
                waiting += [(value, True), *((operand, False) for operand in reversed(value.operands))]
        return list(ordered)


def as_floats(array: Any) -> NDArray[np.float32]:
    return np.asarray(array, np.float32, order="C")


def as_input(array: Any) -> Array:
    """Bytes stay bytes, which the engines widen a batch at a time."""
    return np.asarray(array, order="C") if array.dtype == np.uint8 else as_floats(array)
