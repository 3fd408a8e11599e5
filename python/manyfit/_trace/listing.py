"""A trace as plain data, and what traces at two sizes of a batch tell about all sizes."""

from collections.abc import Callable
from math import isclose, log, prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from .trace import Array, Kind, Line, Shape, Trace


class Step(NamedTuple):
    op: str
    operands: tuple[int, ...]
    kind: Kind
    attribute: Any
    shape: Shape
    line: Line | None


class Listing:
    """It holds nothing of the framework's, and only what the results need."""

    def __init__(self, trace: Trace) -> None:
        values = trace.needed()
        places = {value: place for place, value in enumerate(values)}
        self.steps = [
            Step(
                value.op,
                tuple(places[operand] for operand in value.operands),
                value.kind,
                None if value.op == "drawn" else value.attribute,
                value.shape,
                value.line,
            )
            for value in values
        ]
        self.results = [places[value] for value in trace.results]
        self.updates = {variable: places[value] for variable, value in trace.updates.items()}
        self.structure = trace.structure
        self.inputs = [(value.shape, value.kind) for value in trace.inputs]

    def values_of_a_row(self) -> int:
        """Roughly how many numbers are computed from each row of the inputs."""
        sizes: dict[int, int] = {}
        for place, step in enumerate(self.steps):
            if step.op == "input" or any(operand in sizes for operand in step.operands):
                sizes[place] = prod(step.shape)
        return 1 + sum(sizes.values()) // self.inputs[0][0][0]

    def has_outline_of(self, other: "Listing") -> bool:
        """Whether only shapes and constants could tell them apart."""
        return (
            (self.results, self.updates, self.structure) == (other.results, other.updates, other.structure)
            and [kind for _, kind in self.inputs] == [kind for _, kind in other.inputs]
            and len(self.steps) == len(other.steps)
            and all(map(_are_alike, self.steps, other.steps))
        )

    def first_difference(self, other: "Listing") -> Step | None:
        for own, theirs in zip(self.steps, other.steps, strict=False):
            if not _are_alike(own, theirs) or own.shape != theirs.shape or not _have_same_values(own, theirs):
                return own
        return None if self.has_outline_of(other) and self.inputs == other.inputs else self.steps[-1]


def _are_alike(a: Step, b: Step) -> bool:
    return a[:3] == b[:3] and len(a.shape) == len(b.shape) and (a.op == "constant" or a.attribute == b.attribute)


def _have_same_values(a: Step, b: Step) -> bool:
    return a.op != "constant" or a.attribute.tobytes() == b.attribute.tobytes()


class NeedsFixedRowsError(Exception):
    """No one graph serves every count of rows."""


Formula = Callable[[Any, Any], Any]
"""Of the rows and of a module with `sqrt` and `log`, so that it runs on numbers and on a graph's tensors."""


class _OnNumbers:
    sqrt, log = sqrt, log


_FACTORS: tuple[Formula, ...] = (
    lambda n, _: n,
    lambda n, _: 1 / n,
    lambda n, _: n * n,
    lambda n, _: 1 / (n * n),
    lambda n, m: m.sqrt(n),
    lambda n, m: 1 / m.sqrt(n),
    lambda n, m: m.log(n),
    lambda n, _: n * (n - 1),
    lambda n, _: 1 / (n * (n - 1)),
    lambda n, _: n / (n - 1),
    lambda n, _: (n - 1) / n,
)


def _gives(formula: Formula, rows: int, number: float) -> bool:
    try:
        return isclose(formula(rows, _OnNumbers), number, rel_tol=3e-7)  # JAX rounds its literals to float32
    except ZeroDivisionError:
        return False


def _formula_through(few: int, at_few: float, more: int, at_more: float) -> Formula:
    """How Python numbers such as `len(x)` or `1 / (n - 1)` depend on the rows. A third size must bear it out."""

    def scaled(factor: Formula) -> Formula:
        scale = at_few / factor(few, _OnNumbers)
        return lambda n, m: factor(n, m) * scale

    def line(y_few: float, y_more: float) -> Formula:
        slope = round((y_more - y_few) / (more - few))
        start = round(y_few - slope * few)
        return lambda n, _: n * slope + start

    formulas = []
    if np.isfinite(at_few * at_more) and at_few * at_more != 0:
        divisor = line(1 / at_few, 1 / at_more)
        formulas = [*map(scaled, _FACTORS), line(at_few, at_more), lambda n, m: 1 / divisor(n, m)]
    for formula in formulas:
        if _gives(formula, few, at_few) and _gives(formula, more, at_more):
            return formula
    raise NeedsFixedRowsError


class Template:
    """A listing for any count of rows."""

    def __init__(self, listing: Listing, rows: int, other: Listing, other_rows: int) -> None:
        if not listing.has_outline_of(other):
            raise NeedsFixedRowsError
        self.listing, self.rows = listing, rows
        self.shapes: list[Shape] = []
        """By step. An axis of k times the rows is -k."""
        self.formulas: dict[int, Formula] = {}
        for place, (own, theirs) in enumerate(zip(listing.steps, other.steps, strict=True)):
            sizes = zip(own.shape, theirs.shape, strict=True)
            self.shapes.append(tuple(size if size == another else -(size // rows) for size, another in sizes))
            if not _have_same_values(own, theirs):
                if own.shape:
                    raise NeedsFixedRowsError
                self.formulas[place] = _formula_through(rows, float(own.attribute), other_rows, float(theirs.attribute))
        if not (self.fits(listing, rows) and self.fits(other, other_rows)):
            raise NeedsFixedRowsError

    def fits(self, listing: Listing, rows: int) -> bool:
        if not self.listing.has_outline_of(listing):
            return False
        if [shape[1:] for shape, _ in self.listing.inputs] != [shape[1:] for shape, _ in listing.inputs]:
            return False
        for place, (own, theirs) in enumerate(zip(self.listing.steps, listing.steps, strict=True)):
            formula = self.formulas.get(place)
            if theirs.shape != at_rows(self.shapes[place], rows):
                return False
            if not (_gives(formula, rows, float(theirs.attribute)) if formula else _have_same_values(own, theirs)):
                return False
        return True


def at_rows(shape: Shape, rows: int) -> Shape:
    return tuple(size if size >= 0 else -size * rows for size in shape)


def draws_of(trace: Trace) -> list[Array]:
    """What the framework drew, in the order of the listing."""
    return [np.asarray(value.attribute()) for value in trace.needed() if value.op == "drawn"]
