"""Primitives that make arrays or move their elements."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from .._trace import ops
from .._trace.trace import Value
from .rules import RULES, Equation, Item, rule


def unbroadcast(x: Value) -> Value:
    """With the same number of axes, of which those that only repeat have one element."""
    bare = x
    while bare.op == "broadcast":
        bare = bare.operands[0]
    return x if bare is x else ops.reshape(bare, (1,) * (x.ndim - bare.ndim) + bare.shape)


def permute(x: Value, order: Sequence[int]) -> Value:
    """A transposition that moves only axes of one element is a reshaping."""
    long = [axis for axis in order if x.shape[axis] > 1]
    if long == sorted(long) and x.op != "transpose":
        return ops.reshape(x, [x.shape[axis] for axis in order])
    return ops.transpose(x, order)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def spread(x: Value, axes: Sequence[int], ndim: int) -> Value:
    """Puts x's axes at these places among `ndim`, with axes of one element between them."""
    sizes = dict(zip(axes, x.shape, strict=True))
    return ops.reshape(permute(x, inverse(axes)), [sizes.get(axis, 1) for axis in range(ndim)])


def pieces(x: Value, axis: int, *ranges: tuple[int, int]) -> list[Value]:
    """The slices of those ranges that are not empty."""
    return [ops.slice_axis(x, axis, start, stop) for start, stop in ranges if start < stop]


def is_stacked(x: Value, axis: int) -> bool:
    """Whether it joins one operand for each place along the axis."""
    return x.op == "concatenate" and x.attribute == axis and len(x.operands) == x.shape[axis]


def flip(x: Value, axis: int) -> Value:
    if x.op == "transpose":
        return ops.transpose(flip(x.operands[0], x.attribute[axis]), x.attribute)
    if is_stacked(x, axis):
        return ops.concatenate(x.operands[::-1], axis)
    last = x.shape[axis] - 1
    return ops.take(x, last - ops.arange(x.trace, last + 1), axis) if last else x


@rule("copy", "device_put", "name", "optimization_barrier", "sharding_constraint", "random_clone")
def _identity(_: Equation, *operands: Item) -> list[Item]:
    return list(operands)


@rule("reshape", "squeeze")
def _reshape(equation: Equation, x: Value) -> Value:
    if equation.name == "reshape" and equation["dimensions"] is not None:
        x = permute(x, equation.integers("dimensions"))
    return ops.reshape(x, equation.shape)


@rule("broadcast_in_dim")
def _broadcast(equation: Equation, x: Value) -> Value:
    axes, shape = equation.integers("broadcast_dimensions"), equation.shape
    return ops.broadcast_to(spread(unbroadcast(x), axes, len(shape)) if axes else x, shape)


@rule("transpose")
def _transpose(equation: Equation, x: Value) -> Value:
    return ops.broadcast_to(permute(unbroadcast(x), equation.integers("permutation")), equation.shape)


@rule("slice")
def _slice(equation: Equation, x: Value) -> Value:
    strides = equation["strides"] or [1] * x.ndim
    for axis, bounds in enumerate(zip(equation["start_indices"], equation["limit_indices"], strides, strict=True)):
        x = ops.slice_axis(x, axis, *map(int, bounds))
    return x


@rule("split")
def _split(equation: Equation, x: Value) -> list[Value | None]:
    ranges = pairwise(accumulate(equation.integers("sizes"), initial=0))
    return [ops.slice_axis(x, int(equation["axis"]), start, stop) if start < stop else None for start, stop in ranges]


@rule("unstack")
def _unstack(equation: Equation, x: Value) -> list[Value]:
    axis = int(equation["axis"])
    return [ops.squeeze(ops.slice_axis(x, axis, place, place + 1), axis) for place in range(x.shape[axis])]


@rule("concatenate")
def _concatenate(equation: Equation, *parts: Value | None) -> Value:
    return ops.concatenate([part for part in parts if part is not None], int(equation["dimension"]))


@rule("stack")
def _stack(equation: Equation, *parts: Value) -> Value:
    axis = int(equation["axis"])
    return ops.concatenate([ops.expand_dims(part, axis) for part in parts], axis)


@rule("tile")
def _tile(equation: Equation, x: Value) -> Value:
    for axis, times in enumerate(equation.integers("reps")):
        if times > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            copies = ops.broadcast_to(ops.expand_dims(x, axis), (*before, times, x.shape[axis], *after))
            x = ops.reshape(copies, (*before, -1, *after))
    return x


@rule("rev")
def _reverse(equation: Equation, x: Value) -> Value:
    for axis in equation.integers("dimensions"):
        x = flip(x, axis)
    return x


def pad_axis(x: Value, filler: Value | float, axis: int, low: int, high: int, between: int = 0) -> Value:
    """A width below zero cuts."""
    value = filler if isinstance(filler, Value) else ops.constant(x.trace, filler, x.kind)

    def margin(beside: Value, axis: int, size: int) -> list[Value]:
        return [ops.broadcast_to(value, (*beside.shape[:axis], size, *beside.shape[axis + 1 :]))] if size > 0 else []

    if between:
        column = ops.expand_dims(x, axis + 1)
        spaced = ops.concatenate([column, *margin(column, axis + 1, between)], axis + 1)
        x, high = ops.reshape(spaced, (*x.shape[:axis], -1, *x.shape[axis + 1 :])), high - between
    x = ops.concatenate([*margin(x, axis, low), x, *margin(x, axis, high)], axis)
    return ops.slice_axis(x, axis, max(-low, 0), x.shape[axis] + min(high, 0))


@rule("pad")
def _pad(equation: Equation, x: Value | None, filler: Value) -> Value:
    if x is None:
        return ops.broadcast_to(filler, equation.shape)
    for axis, widths in enumerate(equation["padding_config"]):
        x = pad_axis(x, filler, axis, *map(int, widths))
    return x


MOVES = frozenset(name for name, function in RULES.items() if function.__module__ == __name__)
"""The rules above, which can move random keys as well as numbers."""


@rule("iota")
def _iota(equation: Equation) -> Value:
    axis, shape = int(equation["dimension"]), equation.shape
    places = ops.cast(ops.arange(equation.trace, shape[axis]), equation.kind)
    return ops.broadcast_to(spread(places, [axis], len(shape)), shape)


@rule("empty")
def _empty(equation: Equation) -> Value:
    return ops.full(equation.trace, equation.shape, 0, equation.kind)
