"""A listing as a finished graph: a loss for `fit`, or a network for single passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import Type
from .build import ROWS, Builder, Built, names_in_graph
from .listing import Listing, NeedsFixedRowsError, Template, at_rows
from .trace import Array, Kind, Shape, Variable, as_input

_graph = _core.operations


def input_names(wanted: Sequence[str], variables: Sequence[Variable]) -> list[str]:
    return names_in_graph(wanted, names_in_graph([variable.name for variable in variables]))


def loss_graph(program: Listing | Template, variables: Sequence[Variable], names: Sequence[str]) -> _core.Compiled:
    builder = Builder(program, variables, names)
    graph, listing = builder.graph, builder.listing
    loss, *records = (_graph.reshape(builder.built[place].tensor, ()) for place in listing.results)
    graph.loss(loss)
    for name, record in zip(listing.structure or (), records, strict=True):
        graph.record(name, record)
    return _with_updates(builder)


def _with_updates(builder: Builder) -> _core.Compiled:
    for variable, place in builder.listing.updates.items():
        builder.graph.update(builder.variables[variable], builder.built[place].tensor)
    return _core.Compiled(builder.graph)


class Part(NamedTuple):
    """An input or a result, which has some of the columns of a matrix. In its shape, k times the rows is -k."""

    shape: Shape
    kind: Kind

    @property
    def width(self) -> int:
        return abs(prod(self.shape))

    @property
    def has_rows(self) -> bool:
        return prod(self.shape) < 0


@dataclass
class Network:
    """A graph from one matrix to another, and how those hold a function's inputs and results.

    A result without rows stands in each row. Where the inputs have none, everything is in one row.
    """

    compiled: _core.Compiled
    inputs: list[Part]
    read: list[int]
    """The inputs that the matrix has."""
    outputs: list[Part]
    structure: Any = "leaf"
    updates: dict[int, Part] = field(default_factory=dict)
    """By variable. Their new values follow the outputs."""
    draws: bool = False
    updating: Callable[[], _core.Compiled] | None = None
    """If there are updates, it makes a graph that applies them itself, and so has only the outputs in its matrix."""
    dtypes: list[str] | None = None
    """For a file: NumPy's names of the types that the inputs were traced in."""

    @cached_property
    def has_rows(self) -> bool:
        return any(part.has_rows for part in self.inputs)

    @cached_property
    def width(self) -> int:
        """Of the matrix of results."""
        return sum(part.width for part in (*self.outputs, *self.updates.values()))

    @cached_property
    def is_plain(self) -> bool:
        """Whether its one input and its one output are the matrices themselves."""
        parts = [(part.kind, part.shape[:1], len(part.shape)) for part in (*self.inputs, *self.outputs)]
        return parts == [("real", (ROWS,), 2)] * 2 and (self.read, self.structure, self.updates) == ([0], "leaf", {})

    def columns(self, arrays: Sequence[Any], own: Sequence[bool], rows: int) -> list[Any]:
        """Each input that is read as [rows, width], or as [members, rows, width] if it is each member's `own`."""
        height = rows if self.has_rows else 1
        return [_shaped(arrays[i], (*arrays[i].shape[: int(own[i])], height, self.inputs[i].width)) for i in self.read]

    def packed(self, arrays: Sequence[Array], own: Sequence[bool], rows: int) -> Array:
        """Those columns side by side, as the graph takes them."""
        return as_input(side_by_side(self.columns(arrays, own, rows), rows if self.has_rows else 1, np))

    def results(self, matrices: Any, rows: int) -> list[Any]:
        """The outputs and then the updates, each with the members first."""
        return _cut(matrices, [*self.outputs, *self.updates.values()], rows)

    def by_inputs(self, matrices: Any, rows: int) -> dict[int, Any]:
        return dict(zip(self.read, _cut(matrices, [self.inputs[i] for i in self.read], rows), strict=True))

    def by_results(self, gradients: Sequence[Array | None], rows: int, zeros: Callable[..., Array]) -> Array:
        """The reverse of `results`, for the gradients by the outputs."""
        widths = [part.width for part in (*self.outputs, *self.updates.values())]
        members = next(len(each) for each in gradients if each is not None)
        matrices = zeros((members, rows if self.has_rows else 1, sum(widths)))
        for place, (part, gradient) in enumerate(zip(self.outputs, gradients, strict=True)):
            if gradient is not None:
                columns = matrices[:, : None if part.has_rows else 1, sum(widths[:place]) : sum(widths[: place + 1])]
                columns[...] = gradient.reshape(columns.shape)
        return matrices


def _shaped(array: Any, shape: Shape) -> Any:
    """Even a reshape that changes nothing would give autograd a further node."""
    return array if array.shape == shape else array.reshape(*shape)


def _cut(matrices: Any, parts: Sequence[Part], rows: int) -> list[Any]:
    pieces, column = [], 0
    for part in parts:
        piece = matrices if len(parts) == 1 else matrices[:, :, column : column + part.width]
        pieces.append(_shaped(piece if part.has_rows else piece[:, 0], (piece.shape[0], *at_rows(part.shape, rows))))
        column += part.width
    return pieces


def _in_columns(result: Built) -> _core.Tensor:
    shape = result.tensor.shape
    if ROWS in shape[1:]:
        raise NeedsFixedRowsError
    width, real = abs(prod(shape)), _graph.cast(result.tensor, Type.real)
    if ROWS in shape:
        return _graph.reshape(real, (ROWS, width))
    return _graph.broadcast(_graph.reshape(real, (width,)), (ROWS, width))


def _with_output(builder: Builder, places: Sequence[int]) -> Builder:
    builder.graph.output(_graph.concatenate([_in_columns(builder.built[place]) for place in places], 1))
    return builder


def _updating(program: Listing | Template, variables: Sequence[Variable], names: Sequence[str]) -> _core.Compiled:
    builder = Builder(program, variables, names)
    return _with_updates(_with_output(builder, builder.listing.results))


def network_graph(
    program: Listing | Template,
    variables: Sequence[Variable],
    names: Sequence[str],
    draws: Sequence[Array] | None = None,
    rows: int = ROWS,
) -> Network:
    """A template's graph takes any rows, or else so many `rows`."""
    is_template = isinstance(program, Template)
    builder = Builder(program, variables, names, not is_template or rows != ROWS, draws, rows)
    listing = builder.listing
    places = [*listing.results, *listing.updates.values()]
    compiled = _core.Compiled(_with_output(builder, places).graph)
    parts = [Part(at_rows(builder.shapes[place], rows), listing.steps[place].kind) for place in places]
    return Network(
        compiled,
        inputs=[Part((rows, *shape[1:]) if is_template else shape, kind) for shape, kind in listing.inputs],
        read=[place for place, (*_, is_read) in enumerate(compiled.inputs()) if is_read],
        outputs=parts[: len(listing.results)],
        structure=listing.structure,
        updates=dict(zip(listing.updates, parts[len(listing.results) :], strict=True)),
        draws=any(step.op == "uniform" for step in listing.steps),
        updating=partial(_updating, program, variables, names) if listing.updates else None,
    )


def side_by_side(columns: Sequence[Any], rows: int, library: Any) -> Any:
    """What `Network.columns` gave, as one matrix or one for each member. `library` is numpy or its like."""
    if len(columns) == 1:
        return columns[0]
    lead = max((each.shape[:-1] for each in columns), key=len, default=(rows,))
    parts = [library.broadcast_to(each, (*lead, each.shape[-1])) for each in columns]
    return library.concatenate(parts, -1) if parts else library.zeros((*lead, 0), dtype=library.float32)
