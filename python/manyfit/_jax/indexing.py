"""Gathers and scatters. JAX's are far more general than the engines', which index along one axis.

Both relate an array to a `part`, which a gather takes out of it and a scatter puts in. Most of the array's axes simply
run along an axis of the part. Only the others need an index, and they are merged into the one axis of a table.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from .._trace import ops, special
from .._trace.trace import Shape, Value
from .known import under_views
from .layout import inverse, is_stacked, permute, pieces, spread, unbroadcast
from .rules import Equation, rule

if TYPE_CHECKING:
    from .walk import Walk


class _Addresses:
    """Where each element of the part lies in the array."""

    def __init__(self, equation: Equation, array: Shape, part: Shape, clips: bool, trusts_data: bool = False) -> None:
        """Without `clips`, `inside` tells which windows are in range. With `trusts_data`, an index of the data stays as
        it is, so that one out of range is refused."""
        self._known, self._array, self._clips, self._trusts_data = equation.walk.known, array, clips, trusts_data
        self._trusted = equation.walk.trusted
        self.part = part
        self.ranges = [(0, size) for size in array]
        """The block of the array that is touched."""
        self.along: dict[int, int] = {}
        """For an axis of the part, the array's axis that runs along it."""
        self.indices: dict[int, Value] = {}
        """For other axes of the array. Each has as many axes as the part."""
        self.inside: Value | None = None

    def add(self, axis: int, start: Value | None, window: int | None) -> None:
        """On this axis of the array, the elements lie from `start` on, along the part's axis `window` if any."""
        length = 1 if window is None else self.part[window]
        last = self._array[axis] - length
        numbers = np.zeros(()) if start is None else self._known(start)
        is_inside = numbers is not None and numbers.min() >= 0 and numbers.max() <= last
        if numbers is not None and length == 1 and (counted := self._counted_axis(numbers, last + 1)) is not None:
            self.along[counted] = axis
        elif start is None or (numbers is not None and numbers.size == 1 and (is_inside or self._clips)):
            first = int(np.clip(numbers.item(), 0, last))  # type: ignore[union-attr]
            self.ranges[axis] = (first, first + length)
            if window is not None:
                self.along[window] = axis
        else:
            is_trusted = self._trusts_data and length == 1 and not self.indices and _origin(start).op == "input"
            if is_trusted:
                self._trusted.append((_origin(start), last))
            index = start if is_inside or is_trusted else self._bounded(start, last)
            if window is not None and length > 1:
                index = index + spread(ops.arange(start.trace, length), [window], len(self.part))
            self.indices[axis] = index

    def _counted_axis(self, numbers: Any, size: int) -> int | None:
        """The axis of the part whose places these are, as in `x[jnp.arange(len(x)), y]`."""
        for axis, length in enumerate(numbers.shape):
            if length == self.part[axis] == size == numbers.size and axis not in self.along:
                return axis if size > 1 and (numbers.ravel() == np.arange(size)).all() else None
        return None

    def _bounded(self, start: Value, last: int) -> Value:
        index = ops.minimum(ops.maximum(start, 0), last)
        if not self._clips:
            inside = ops.equal(index, start)
            self.inside = inside if self.inside is None else self.inside & inside
        return index


def _origin(index: Value) -> Value:
    while (index := under_views(index)).op == "slice":
        index = index.operands[0]
    return index


def guards_an_index(walk: "Walk") -> bool:
    """Whether the code expects an index of the data to pass its table's end, as `where(i < len(w), w[i], 0)` does."""
    for test in walk.trace.needed() if walk.trusted else ():
        if test.op in ("less", "less_equal", "equal"):
            for index, other in (test.operands, test.operands[::-1]):
                if (bound := walk.known.number(other)) is None:
                    continue
                # The last place itself is a limit only in `index <= last` and its opposite.
                is_inclusive = test.op == ("less_equal" if index is test.operands[0] else "less")
                if any(data is _origin(index) and bound + is_inclusive > last for data, last in walk.trusted):
                    return True
    return False


class _Table:
    """The array's block, laid out as the part is, with all its indexed axes merged into `axis`."""

    def __init__(self, array: Value, at: _Addresses) -> None:
        self._array, self._at = array, at
        free = [axis for axis in range(len(at.part)) if axis not in at.along]
        self.axis = free[-1] if free else len(at.part)
        self.part = at.part if free else (*at.part, 1)
        self.free = free or [self.axis]
        """The axes of the part that only the index depends on."""

        block = array
        for axis, bounds in enumerate(at.ranges):
            block = ops.slice_axis(block, axis, *bounds)
        merged = [axis for axis in range(array.ndim) if axis not in at.along.values()]
        groups = [
            merged if axis == self.axis else [at.along[axis]] if axis in at.along else []
            for axis in range(len(self.part))
        ]
        self._order = [axis for group in groups for axis in group]
        self._block = permute(block, self._order)
        self.entries = ops.reshape(self._block, [math.prod(block.shape[axis] for axis in group) for group in groups])

        terms = [(at.indices[axis], block.shape[axis]) for axis in merged if axis in at.indices]
        first = terms[0][0] if terms else ops.full(array.trace, [1] * len(at.part), 0, "integer")
        self.index = self.like_part(reduce(lambda index, term: index * term[1] + term[0], terms[1:], first))

    def like_part(self, x: Value) -> Value:
        return ops.reshape(x, x.shape + (1,) * (len(self.part) - x.ndim))

    def with_entries(self, entries: Value) -> Value:
        """The whole array again."""
        block = permute(ops.reshape(entries, self._block.shape), inverse(self._order))
        return _paste(self._array, block, self._at.ranges)


def _paste(array: Value, block: Value, ranges: Sequence[tuple[int, int]], axis: int = 0) -> Value:
    if axis == array.ndim:
        return block
    start, stop = ranges[axis]
    middle = _paste(ops.slice_axis(array, axis, start, stop), block, ranges, axis + 1)
    return ops.concatenate(
        [*pieces(array, axis, (0, start)), middle, *pieces(array, axis, (stop, array.shape[axis]))], axis
    )


def _column(indices: Value, place: int) -> Value:
    """One of the indices that the last axis lists. It is not sliced from what JAX has just joined."""
    if is_stacked(indices, indices.ndim - 1):
        return ops.squeeze(unbroadcast(indices.operands[place]), -1)
    bare = unbroadcast(indices)
    return ops.squeeze(bare if bare.shape[-1] == 1 else ops.slice_axis(bare, -1, place, place + 1), -1)


def _follow(at: _Addresses, indices: Value | None, numbers: Any) -> None:
    """A gather's dimension numbers and a scatter's have the same fields under other names."""
    windows, collapsed, indexed, batching, batching_of_indices = (list(map(int, field)) for field in numbers)
    batch = [axis for axis in range(len(at.part)) if axis not in windows]
    at.along.update({batch[own]: axis for axis, own in zip(batching, batching_of_indices, strict=True)})
    unused_windows = iter(windows)
    for axis in range(len(at.ranges)):
        if axis not in batching:
            column = _column(indices, indexed.index(axis)) if indices is not None and axis in indexed else None
            start = column and spread(column, batch, len(at.part))
            at.add(axis, start, None if axis in collapsed else next(unused_windows))


def _repeats_each(table: _Table, numbers: Any) -> bool:
    """Whether the index runs 0, 0, 1, 1 and so on, as in enlarging an image by the nearest pixel."""
    count, length = table.entries.shape[table.axis], table.part[table.axis]
    if numbers is None or not numbers.size == numbers.shape[table.axis] == length > count > 1 or length % count:
        return False
    return bool((numbers.ravel() == np.arange(length) // (length // count)).all())


def _take(equation: Equation, array: Value, at: _Addresses) -> Value:
    table = _Table(array, at)
    taken = entries = table.entries
    if at.indices and _repeats_each(table, equation.walk.known(table.index)):
        before, after = entries.shape[: table.axis + 1], entries.shape[table.axis + 1 :]
        copies = ops.broadcast_to(
            ops.expand_dims(entries, table.axis + 1), (*before, table.index.size // before[-1], *after)
        )
        taken = ops.reshape(copies, (*before[:-1], -1, *after))
    elif at.indices:
        is_last = table.axis == entries.ndim - 1 and entries.op == "log_softmax" and entries.attribute == table.axis
        if is_last and table.index.shape == (*entries.shape[:-1], 1):
            taken = -ops.expand_dims(ops.cross_entropy(entries.operands[0], ops.squeeze(table.index, -1)), -1)
        else:
            taken = ops.take_along_axis(entries, table.index, table.axis)
    return ops.reshape(ops.broadcast_to(taken, table.part), at.part)


@rule("gather")
def _gather(equation: Equation, array: Value, indices: Value | None) -> Value:
    mode, filler, numbers = equation["mode"].name, equation["fill_value"], equation["dimension_numbers"]
    fills = mode == "FILL_OR_DROP"
    # Under vmap, a plain x[i] clips too, but it keeps the indexed axis.
    expects_outliers = filler == filler and abs(filler) < 2**31 - 1 if fills else mode == "CLIP" and numbers[1]
    at = _Addresses(equation, array.shape, equation.shape, mode == "CLIP", trusts_data=not expects_outliers)
    _follow(at, indices, numbers)
    taken = _take(equation, array, at)
    if at.inside is None:
        return taken
    outside = ops.constant(equation.trace, filler, equation.kind) if fills else ops.stop_gradient(taken)
    return ops.where(at.inside, taken, outside)


def _window(equation: Equation, array: Value, part: Shape, starts: Sequence[Value]) -> _Addresses:
    at = _Addresses(equation, array.shape, part, clips=True)
    for axis, start in enumerate(starts):
        is_whole = part[axis] == array.shape[axis]
        at.add(axis, None if is_whole else ops.reshape(start, [1] * array.ndim), axis)
    return at


@rule("dynamic_slice")
def _dynamic_slice(equation: Equation, array: Value, *starts: Value) -> Value:
    return _take(equation, array, _window(equation, array, equation.shape, starts))


@rule("dynamic_update_slice")
def _dynamic_update_slice(equation: Equation, array: Value, part: Value | None, *starts: Value) -> Value:
    return array if part is None else _put("scatter", array, part, _window(equation, array, part.shape, starts), True)


_COMBINATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "scatter": lambda _, new: new,
    "scatter-add": ops.add,
    "scatter-sub": ops.subtract,
    "scatter-mul": ops.multiply,
    "scatter-max": special.shared_maximum,
    "scatter-min": special.shared_minimum,
}


@rule(*_COMBINATIONS)
def _scatter(equation: Equation, array: Value, indices: Value | None, part: Value | None) -> Value:
    if part is None:
        return array
    if equation.name == "scatter" and equation["update_jaxpr"] is not None:
        raise equation.unknown("with a function, as in .at[].apply")
    at = _Addresses(equation, array.shape, part.shape, equation["mode"].name == "CLIP")
    _follow(at, indices, equation["dimension_numbers"])
    return _put(equation.name, array, part, at, equation["unique_indices"])


def _put(name: str, array: Value, part: Value, at: _Addresses, is_unique: bool) -> Value:
    table, combine = _Table(array, at), _COMBINATIONS[name]
    old, new = table.entries, table.like_part(part)
    is_single = all(table.part[axis] == 1 for axis in table.free)
    if is_single and not at.indices:
        return table.with_entries(combine(old, new))
    inside = ops.constant(array.trace, True) if at.inside is None else table.like_part(at.inside)
    index = ops.broadcast_to(
        table.index, [size if axis in table.free else table.index.shape[axis] for axis, size in enumerate(table.part)]
    )

    def scattered(values: Value) -> Value:
        kept = values if at.inside is None else ops.where(inside, values, 0)
        return ops.cast(ops.scatter_add(kept, index, table.axis, old.shape), values.kind)

    if name in ("scatter-add", "scatter-sub"):
        entries = combine(old, scattered(new))
    elif is_single or is_unique:
        is_hit = scattered(ops.constant(array.trace, True))
        entries = ops.where(is_hit, combine(old, scattered(new)), old)
    else:
        entries = _combine_collisions(name, table, new, index if at.inside is None else ops.where(inside, index, -1))
    return table.with_entries(ops.cast(entries, array.kind))


def _combine_collisions(name: str, table: _Table, new: Value, index: Value) -> Value:
    """The engines can only add where indices collide, so each entry looks at every update."""
    others = [axis for axis in range(len(table.part)) if axis not in table.free]

    def in_one_row(x: Value) -> Value:
        moved = permute(ops.broadcast_to(x, table.part), others + table.free)
        return ops.reshape(moved, (*moved.shape[: len(others)], 1, -1))

    order = [*others, *(axis for axis in table.free if axis != table.axis), table.axis]
    column = permute(table.entries, order)
    old, updates = ops.reshape(column, (*column.shape[: len(others)], -1, 1)), in_one_row(new)
    is_hit = ops.equal(in_one_row(index), ops.expand_dims(ops.arange(new.trace, old.shape[-2]), 1))
    if name == "scatter":
        last = ops.max(ops.where(is_hit, ops.arange(new.trace, updates.shape[-1]), -1), -1, keepdims=True)
        entries = ops.where(last < 0, old, ops.take_along_axis(updates, ops.maximum(last, 0), -1))
    else:
        reductions: dict[str, tuple[Callable[..., Value], float]] = {
            "scatter-mul": (special.prod, 1),
            "scatter-max": (ops.max, -math.inf),
            "scatter-min": (ops.min, math.inf),
        }
        combine, neutral = reductions[name]
        entries = combine(ops.concatenate([old, ops.where(is_hit, updates, neutral)], -1), -1)
    return permute(ops.reshape(entries, column.shape), inverse(order))
