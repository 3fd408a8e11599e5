"""Integers that wrap around in a narrow type, and those too large for the floats that engines keep them in."""

from collections.abc import Container, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._messages import notify
from .listing import Listing, Step
from .trace import MAX_INTEGER, Array, Value, refusal

_KEEP_VALUES = {
    *("cast", "reshape", "broadcast", "transpose", "slice", "concatenate", "windows", "stop_gradient"),
    *("max", "min", "maximum", "minimum"),
}


class Range(NamedTuple):
    least: int
    most: int

    @staticmethod
    def of_type(dtype: Any) -> "Range":
        return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    @staticmethod
    def of(numbers: Any) -> "Range":
        return Range(int(np.min(numbers)), int(np.max(numbers)))

    @property
    def size(self) -> int:
        """Of its largest number."""
        return max(-self.least, self.most)

    def holds(self, other: "Range") -> bool:
        return self.least <= other.least and other.most <= self.most

    def wrap(self, numbers: Any) -> Any:
        return (numbers - self.least) % (self.most - self.least + 1) + self.least


def _sources(op: str, operands: Sequence[Any]) -> Sequence[Any]:
    """The operands among whose numbers an operation chooses, if that is all that it does."""
    return operands if op in _KEEP_VALUES else operands[1:] if op == "where" else operands[:1] if op == "gather" else ()


def _stays_within(x: Value, limits: Range, fitting: Container[Value]) -> bool:
    waiting, met = [x], set()
    while waiting:
        value = waiting.pop()
        if value in met or value in fitting or value.kind == "boolean":
            continue
        met.add(value)
        if value.op in ("constant", "arange"):
            numbers = value.attribute if value.op == "constant" else np.array([0, value.size - 1])
            if not np.all((limits.least <= numbers) & (numbers <= limits.most)):
                return False
        elif value.op == "pad" and limits.least <= value.attribute[-1] <= limits.most:
            waiting += value.operands
        elif sources := _sources(value.op, value.operands):
            waiting += sources
        else:
            return False
    return True


def wrapped(x: Value, limits: Range, fitting: Container[Value]) -> Value:
    """x in a type with these limits. One that only picks from values that are `fitting` stays as it is."""
    return x if _stays_within(x, limits, fitting) else Value(x.trace, "wrap", (x,), x.shape, "integer", limits)


def _range_of(step: Step, operands: Sequence[Range | None], inputs: Sequence[Range], last_step: int) -> Range | None:
    if step.op == "input":
        return inputs[int(step.attribute)]
    if step.op in ("step", "arange"):
        return Range(0, last_step if step.op == "step" else prod(step.shape) - 1)
    if step.op == "constant":
        return Range.of(step.attribute)
    if step.op == "wrap":
        return operands[0] if operands[0] and step.attribute.holds(operands[0]) else step.attribute
    sources = _sources(step.op, operands)
    if sources and all(sources):
        return Range(min(each.least for each in sources), max(each.most for each in sources))
    if step.op in ("add", "subtract", "multiply") and (first := operands[0]) and (second := operands[1]):
        ends = [{"add": a + b, "subtract": a - b, "multiply": a * b}[step.op] for a in first for b in second]
        return Range(min(ends), max(ends))
    return None


def _ranges(listing: Listing, inputs: Sequence[Range], last_step: int) -> Iterator[tuple[Step, Range]]:
    """It follows sums and products of the data, the step and constants, as in a hash. Of others it knows nothing.
    For a step that wraps, it gives the range before that."""
    known: dict[int, Range | None] = {}
    for place, step in enumerate(listing.steps):
        if step.kind == "integer":
            operands = [known.get(each) for each in step.operands]
            known[place] = _range_of(step, operands, inputs, last_step)
            if found := operands[0] if step.op == "wrap" else known[place]:
                yield step, found


def check_wrapping(listing: Listing, arrays: Sequence[Array]) -> None:
    """The graph wraps as the framework does, but that is seldom meant."""
    if not any(step.op == "wrap" for step in listing.steps):
        return
    inputs = [Range.of(each) if each.dtype.kind in "iu" else Range(0, 0) for each in arrays]
    for step, found in _ranges(listing, inputs, 0):
        if step.op == "wrap" and not step.attribute.holds(found):
            problem = (
                f"An integer here may be from {found.least:,} to {found.most:,}, but its type holds "
                f"{step.attribute.least:,} to {step.attribute.most:,}, and wraps around beyond that."
            )
            if found.size > MAX_INTEGER:  # where a float has lost the digits that remain
                raise refusal(problem, step.line, "Convert to float first.")
            notify(str(refusal(problem, step.line, "Unless that is meant, convert to float first.")))


def warn_of_large_integers(listing: Listing, inputs: Sequence[Range], last_step: int) -> None:
    for step, found in _ranges(listing, inputs, last_step):
        if step.op in ("add", "subtract", "multiply") and found.size > MAX_INTEGER:
            problem = f"An integer here may reach {found.size:,}, and a stack rounds those beyond {MAX_INTEGER:,}."
            way_out = (
                "Where its last digits matter, as in a hash, compute it before training and give it as data. "
                "Otherwise convert to floats first."
            )
            notify(str(refusal(problem, step.line, way_out)))
            return
