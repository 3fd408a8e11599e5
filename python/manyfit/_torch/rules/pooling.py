"""Pooling with a window of one size. PyTorch pools one axis as two, of which the first has size one."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._trace import layers, ops, special
from ..._trace.layers import Window
from ..._trace.trace import Shape, Value
from .table import Call, Function, for_each, rule

Numbers = int | Sequence[int]


def in_two_and_three_axes(*names: str) -> Callable[[Function], Function]:
    """Each name has {} for the number, which the rule gets as its keyword `axes`."""

    def register(function: Function) -> Function:
        for axes in (2, 3):
            rule(*(name.format(axes) for name in names))(partial(function, axes=axes))
        return function

    return register


def _window(x: Value, positions: Shape, size: Shape, stride: Numbers, padding: Numbers, dilation: Numbers) -> Window:
    """With `ceil_mode`, the last position may reach beyond the padding."""
    stride, padding, dilation = (for_each(each, len(size)) for each in (stride or size, padding, dilation))
    window = Window(stride, padding, padding, dilation)
    along = zip(padding, window.lengths(positions, size), x.shape[-len(size) :], strict=True)
    return window._replace(after=tuple(margin + max(needed - length, 0) for margin, needed, length in along))


def _pooled(pool: Callable[[Value, Shape, Window], Value], x: Value, size: Shape, window: Window) -> Value:
    """Without a first axis that only stands there, so that `MaxPool1d` is the same step as from anywhere else."""
    first = -len(size)
    if (x.shape[first], size[0], window.before[0], window.after[0]) == (1, 1, 0, 0):
        return ops.expand_dims(pool(ops.squeeze(x, first), size[1:], window.without_first_axis()), first)
    return pool(x, size, window)


# The largest.


def places_in_image(x: Value, axes: int) -> Value:
    """As PyTorch numbers them in the indices of a pooling."""
    return ops.reshape(ops.arange(x.trace, math.prod(x.shape[-axes:])), x.shape[-axes:])


def places_of_largest(x: Value, places: Value, size: Shape, window: Window) -> Value:
    """For each position, the entry of `places` at the first largest value. Those are like the last axes of x."""
    leading, taps = x.shape[: -len(size)], math.prod(size)
    values = ops.reshape(layers.patches(x, size, window, -math.inf), (*leading, taps, -1))
    candidates = ops.reshape(layers.patches(places, size, window), (*[1] * len(leading), taps, -1))
    chosen = ops.take_along_axis(candidates, ops.expand_dims(special.argmax(values, -2), -2), -2)
    return ops.reshape(chosen, (*leading, *window.positions(x.shape, size)))


@in_two_and_three_axes("max_pool{}d_with_indices")
def max_pool(
    call: Call,
    x: Value,
    size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    dilation: Numbers = 1,
    ceil_mode: bool = False,
    *,
    axes: int,
) -> tuple[Value, Value]:
    size = for_each(size, axes)
    window = _window(x, tuple(call.result[0].shape[-axes:]), size, stride, padding, dilation)
    return _pooled(layers.max_pool, x, size, window), places_of_largest(x, places_in_image(x, axes), size, window)


def _sent_to(shape: Shape, values: Value, indices: Value, axes: int) -> Value:
    values, indices = (ops.reshape(each, (*shape[:-axes], -1)) for each in (values, indices))
    return ops.scatter_add(values, indices, -1, (*shape[:-axes], math.prod(shape[-axes:])))


@in_two_and_three_axes("max_pool{}d_with_indices_backward", "adaptive_max_pool{}d_backward")
def max_pool_backward(dy: Value, x: Value, *others: Any, axes: int) -> Value:
    return _sent_to(x.shape, dy, others[-1], axes)


@in_two_and_three_axes("max_unpool{}d")
def max_unpool(call: Call, x: Value, indices: Value, *_: Numbers, axes: int) -> Value:
    """Where windows overlap and name one place, PyTorch keeps any of their values, and this their mean. Each gets
    the place's whole gradient."""
    total, counts = (_sent_to(call.shape, each, indices, axes) for each in (x, ops.full(x.trace, x.shape, 1)))
    return special.with_slope_of(total / ops.maximum(counts, 1), total)


# The mean.


def _rescaled(
    y: Value, x: Value, size: Shape, window: Window, counts_padding: bool = True, divisor: int | None = None
) -> Value:
    """From means over the whole window to PyTorch's, which near an edge may be over fewer values."""
    counts, axes = [], len(size)
    along = zip(x.shape[-axes:], y.shape[-axes:], size, window.stride, window.before, strict=True)
    for length, positions, taps, stride, margin in along:
        starts, counted = np.arange(positions) * stride - margin, margin * counts_padding
        counts.append(np.minimum(starts + taps, length + counted) - np.maximum(starts, -counted))
    factors = math.prod(size) / np.asarray(divisor or reduce(np.multiply.outer, counts))
    return y if (factors == 1).all() else y * ops.constant(x.trace, factors)


@in_two_and_three_axes("avg_pool{}d")
def avg_pool(
    call: Call,
    x: Value,
    size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    ceil_mode: bool = False,
    *counting: Any,
    axes: int,
) -> Value:
    size = for_each(size, axes)
    window = _window(x, call.shape[-axes:], size, stride, padding, 1)
    return _rescaled(_pooled(layers.avg_pool, x, size, window), x, size, window, *counting)


@in_two_and_three_axes("avg_pool{}d_backward")
def avg_pool_backward(
    dy: Value, x: Value, size: Numbers, stride: Numbers, padding: Numbers, _: bool, *counting: Any, axes: int
) -> Value:
    size, leading, positions = for_each(size, axes), dy.shape[:-axes], dy.shape[-axes:]
    window = _window(x, positions, size, stride, padding, 1)
    by_tap = ops.reshape(_rescaled(dy, x, size, window, *counting), (*leading, *[1] * axes, *positions))
    patches = ops.broadcast_to(by_tap / math.prod(size), (*leading, *size, *positions))
    return layers.sum_of_patches(patches, x.shape[-axes:], window)
