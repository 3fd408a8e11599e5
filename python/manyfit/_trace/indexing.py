"""Reading and writing parts of a Value. Places are made of `arange`, so that no formula changes with the rows."""

from collections.abc import Sequence
from math import prod

import numpy as np

from . import ops
from .trace import Shape, Value

Indices = Sequence[Value | None]
"""As in NumPy's `x[i, :, j]`: integers for some of the first axes, and None for a whole axis."""


def places(x: Value, axis: int) -> Value:
    """Each element's place along the axis, in a shape that broadcasts with x."""
    axis %= x.ndim
    return ops.reshape(ops.arange(x.trace, x.shape[axis]), (x.shape[axis], *[1] * (x.ndim - 1 - axis)))


def resized(shape: Shape, axis: int, size: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], size, *shape[axis + 1 :])


def select(x: Value, axis: int, place: int) -> Value:
    place %= x.shape[axis]
    return ops.squeeze(ops.slice_axis(x, axis, place, place + 1), axis)


def flip(x: Value, axis: int) -> Value:
    return ops.take(x, x.shape[axis] - 1 - ops.arange(x.trace, x.shape[axis]), axis)


def roll(x: Value, axis: int, shift: int) -> Value:
    size = x.shape[axis]
    cut = -shift % size
    return ops.concatenate([ops.slice_axis(x, axis, cut, size), ops.slice_axis(x, axis, 0, cut)], axis) if cut else x


def pad(x: Value, axis: int, before: int, after: int, number: float = 0) -> Value:
    """A negative width cuts."""

    def margin(width: int) -> list[Value]:
        return [ops.full(x.trace, resized(x.shape, axis, width), number, x.kind)] if width > 0 else []

    kept = ops.slice_axis(x, axis, max(-before, 0), x.shape[axis] - max(-after, 0))
    return ops.concatenate([*margin(before), kept, *margin(after)], axis)


def with_slice(x: Value, axis: int, start: int, part: Value, stride: int = 1) -> Value:
    """x, with `part` in place of the slice that begins at `start`."""
    if stride != 1:
        return put(x, [*[None] * (axis % x.ndim), ops.arange(x.trace, part.shape[axis]) * stride + start], part)
    stop, size = start + part.shape[axis], x.shape[axis]
    before = [ops.slice_axis(x, axis, 0, start)] if start else []
    after = [ops.slice_axis(x, axis, stop, size)] if stop < size else []
    return ops.concatenate([*before, part, *after], axis)


# What is known of an index.


def _origin(index: Value) -> Value:
    while index.op in ("reshape", "broadcast", "transpose", "slice"):
        index = index.operands[0]
    return index


def from_start(index: Value, size: int) -> Value:
    """Counts from the start where the index counts from the end."""
    origin = _origin(index)
    is_natural = origin.op in ("arange", "argsort") or (origin.op == "constant" and origin.attribute.min() >= 0)
    return index if is_natural or ops.is_natural_data(index) else ops.where(index < 0, index + size, index)


def _counting_axis(index: Value, size: int) -> int | None:
    """The axis along which the index is `arange(size)`, if it is that and has no other."""
    bare = index.operands[0] if index.op == "reshape" else index
    return index.shape.index(size) if bare.op == "arange" and bare.size == size and size in index.shape else None


def _is_distinct(index: Value, axis: int) -> bool:
    """Whether no place can occur twice along the axis."""
    if index.shape[axis] == 1:
        return True
    while index.op == "slice":
        index = index.operands[0]
    if index.op == "argsort":
        return bool(index.attribute == axis)
    bare = index.operands[0] if index.op == "reshape" else index
    return bare.op == "arange" or (bare.op == "constant" and len(np.unique(bare.attribute)) == bare.size)


# Along one axis.


def put_along_axis(x: Value, index: Value, axis: int, values: Value) -> Value:
    """Where a place occurs twice the last value stays, and both get its gradient."""
    axis %= x.ndim
    is_hit = ops.scatter_add(ops.constant(x.trace, 1.0), index, axis, x.shape) > 0
    if values.size == 1 and not values.differentiable:
        return ops.where(is_hit, ops.reshape(values, ()), x)
    if not _is_distinct(index, axis):
        mine, others = ops.expand_dims(index, axis + 1), ops.expand_dims(index, axis)
        is_overwritten = ops.max(ops.equal(mine, others) & (places(mine, axis) < places(others, axis + 1)), axis + 1)
        values = values - ops.where(is_overwritten, ops.stop_gradient(values), 0)
    return ops.where(is_hit, ops.cast(ops.scatter_add(values, index, axis, x.shape), x.kind), x)


# NumPy's advanced indexing.


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def unpermute(x: Value, order: Sequence[int]) -> Value:
    """Undoes `transpose`."""
    return ops.transpose(x, _inverse(order))


class _Lookup:
    """Turns `x[indices]` into one lookup along one axis.

    An axis that is indexed by its own `arange`, as the first in `x[arange(n), y]`, is paired with the result's and
    stays an axis. The other indexed axes merge into the one that is searched: the table is [paired, searched, whole].
    """

    def __init__(self, x: Value, indices: Indices) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        joint = np.broadcast_shapes(*(index.shape for index in given.values()))
        paired: dict[int, int] = {}  # from an axis of `joint` to one of x
        for axis, index in given.items():
            along = _counting_axis(index, x.shape[axis])
            if along is not None and len(paired) + 1 < len(given):
                paired.setdefault(along + len(joint) - index.ndim, axis)
        searched = [axis for axis in given if axis not in paired.values()]
        whole = [axis for axis in range(x.ndim) if axis not in given]
        free = [axis for axis in range(len(joint)) if axis not in paired]

        self.axis = len(paired)
        self._table_order = [*paired.values(), *searched, *whole]
        self._arranged = ops.transpose(x, self._table_order)
        front, back = self._arranged.shape[: self.axis], tuple(x.shape[axis] for axis in whole)
        self.table = ops.reshape(self._arranged, (*front, prod(x.shape[axis] for axis in searched), *back))

        flat = ops.broadcast_to(_flat_index([(given[axis], x.shape[axis]) for axis in searched]), joint)
        count = prod(joint[axis] for axis in free)
        self.index = ops.reshape(ops.transpose(flat, [*paired, *free]), (*front, count, *[1] * len(back)))

        # The indices' axes take the place of the indexed ones if those are neighbours, and otherwise come first.
        first = min(given) if max(given) - min(given) < len(given) else 0
        self.shape = (*back[:first], *joint, *back[first:])
        others = [*range(first), *range(first + len(joint), len(self.shape))]
        self._result_order = [first + axis for axis in (*paired, *free)] + others
        self._found_shape = (*front, count, *back)

    def as_result(self, found: Value) -> Value:
        return unpermute(ops.reshape(found, [self.shape[axis] for axis in self._result_order]), self._result_order)

    def as_found(self, values: Value) -> Value:
        if values.size == 1:
            return ops.reshape(values, ())
        spread = ops.broadcast_to(ops.reshape(values, values.shape[-len(self.shape) :]), self.shape)
        return ops.reshape(ops.transpose(spread, self._result_order), self._found_shape)

    def as_x(self, table: Value) -> Value:
        return unpermute(ops.reshape(table, self._arranged.shape), self._table_order)


def _flat_index(parts: Sequence[tuple[Value, int]]) -> Value:
    """Of indices with the sizes of their axes."""
    if len(parts) == 1:
        return parts[0][0]
    # Each is first looked up in its own axis, or one out of range would land in a neighbour's.
    flat, *others = (ops.take(ops.arange(index.trace, size), index, 0) for index, size in parts)
    for index, (_, size) in zip(others, parts[1:], strict=True):
        flat = flat * size + index
    return flat


def get(x: Value, indices: Indices) -> Value:
    """`x[indices]`, for indices that count from the start."""
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1:
        axis, index = given[0]
        return x if index.op == "arange" and index.size == x.shape[axis] else ops.take(x, index, axis)
    lookup = _Lookup(x, indices)
    return lookup.as_result(ops.take_along_axis(lookup.table, lookup.index, lookup.axis))


def put(x: Value, indices: Indices, values: Value) -> Value:
    """x after `x[indices] = values`."""
    lookup = _Lookup(x, indices)
    return lookup.as_x(put_along_axis(lookup.table, lookup.index, lookup.axis, lookup.as_found(values)))


def add_at(x: Value, indices: Indices, values: Value) -> Value:
    """x after `np.add.at(x, indices, values)`."""
    lookup = _Lookup(x, indices)
    added = lookup.as_x(ops.scatter_add(lookup.as_found(values), lookup.index, lookup.axis, lookup.table.shape))
    return ops.cast(added if ops.number_in(x) == 0 else x + added, x.kind)
