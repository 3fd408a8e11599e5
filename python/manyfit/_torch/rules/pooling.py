"""Pooling with a window of one size. PyTorch pools one axis as two, of which the first has size one."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._trace import layers, ops, special
from ..._trace.layers import Window
from ..._trace.trace import Shape, Value
from .table import Call, for_each, rule

Numbers = int | Sequence[int]


def _window(x: Value, positions: Shape, size: Shape, stride: Numbers, padding: Numbers, dilation: Numbers) -> Window:
    """With `ceil_mode`, the last position may reach beyond the padding."""
    stride, padding, dilation = (for_each(each, len(size)) for each in (stride or size, padding, dilation))
    window = Window(stride, padding, padding, dilation)
    needed = window.lengths(ops.full(x.trace, positions, 0), size)
    along = zip(padding, needed, x.shape[-len(size) :], strict=True)
    return window._replace(after=tuple(margin + max(wanted - length, 0) for margin, wanted, length in along))


def _without_unit_axis(pool: Any, x: Value, size: Shape, window: Window) -> Value:
    """So that `MaxPool1d` and `AvgPool1d` are the same steps as from anywhere else."""
    if (x.shape[-len(size)], size[0], window.before[0], window.after[0]) == (1, 1, 0, 0):
        y = pool(ops.squeeze(x, -len(size)), size[1:], window.without_first_axis())
        return ops.expand_dims(y, -len(size))
    pooled: Value = pool(x, size, window)
    return pooled


def _flat(x: Value, axes: int) -> Value:
    return ops.reshape(x, (*x.shape[:-axes], -1))


def places_of_largest(x: Value, places: Value, size: Shape, window: Window) -> Value:
    """For each position, the entry of `places` at the first largest value. Those are like the last axes of x."""
    positions, shape = window.positions(x, size), (math.prod(size), -1)
    values = ops.reshape(layers.patches(x, size, window, -math.inf), (*x.shape[: -len(size)], *shape))
    candidates = ops.reshape(layers.patches(places, size, window), (*[1] * (values.ndim - 2), *shape))
    chosen = ops.take_along_axis(candidates, ops.expand_dims(special.argmax(values, -2), -2), -2)
    return ops.reshape(chosen, (*x.shape[: -len(size)], *positions))


def places_in_image(x: Value, axes: int) -> Value:
    """As PyTorch numbers them in the indices of a pooling."""
    return ops.reshape(ops.arange(x.trace, math.prod(x.shape[-axes:])), x.shape[-axes:])


def _max_pool(
    axes: int,
    call: Call,
    x: Value,
    size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    dilation: Numbers = 1,
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    size = for_each(size, axes)
    window = _window(x, tuple(call.result[0].shape[-axes:]), size, stride, padding, dilation)
    indices = places_of_largest(x, places_in_image(x, axes), size, window)
    return _without_unit_axis(layers.max_pool, x, size, window), indices


def _sent_to(axes: int, call: Call, values: Value, indices: Value) -> Value:
    shape = (*call.shape[:-axes], math.prod(call.shape[-axes:]))
    return ops.scatter_add(_flat(values, axes), _flat(indices, axes), -1, shape)


def _max_pool_backward(axes: int, call: Call, dy: Value, *others: Any) -> Value:
    return _sent_to(axes, call, dy, others[-1])


def _max_unpool(axes: int, call: Call, x: Value, indices: Value, *_: Numbers) -> Value:
    """Windows that overlap may name one place. It gets their one value, and each of them gets its whole gradient."""
    total, counts = (_sent_to(axes, call, each, indices) for each in (x, ops.full(x.trace, x.shape, 1)))
    return special.with_slope_of(total / ops.maximum(counts, 1), total)


def _shares(
    x: Value, size: Shape, window: Window, counts_padding: bool = True, divisor: int | None = None
) -> Value | None:
    """By position, what turns the mean over the whole window into PyTorch's. None where that is one throughout."""
    counts = []
    along = zip(x.shape[-len(size) :], window.positions(x, size), size, window.stride, window.before, strict=True)
    for length, positions, taps, stride, margin in along:
        starts, counted = np.arange(positions) * stride - margin, margin * counts_padding
        counts.append(np.minimum(starts + taps, length + counted) - np.maximum(starts, -counted))
    shares = math.prod(size) / np.asarray(divisor or reduce(np.multiply.outer, counts))
    return None if (shares == 1).all() else ops.constant(x.trace, shares)


def _avg_pool(
    axes: int,
    call: Call,
    x: Value,
    size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    ceil_mode: bool = False,
    *counting: Any,
) -> Value:
    size = for_each(size, axes)
    window = _window(x, call.shape[-axes:], size, stride, padding, 1)
    means, shares = _without_unit_axis(layers.avg_pool, x, size, window), _shares(x, size, window, *counting)
    return means * shares if shares else means


def _avg_pool_backward(
    axes: int, _: Call, dy: Value, x: Value, size: Numbers, stride: Numbers, padding: Numbers, *others: Any
) -> Value:
    size = for_each(size, axes)
    window = _window(x, dy.shape[-axes:], size, stride, padding, 1)
    dy = dy * (_shares(x, size, window, *others[1:]) or 1) / math.prod(size)
    lead, positions = dy.shape[:-axes], dy.shape[-axes:]
    patches = ops.broadcast_to(ops.reshape(dy, (*lead, *[1] * axes, *positions)), (*lead, *size, *positions))
    return layers.sum_of_patches(patches, x.shape[-axes:], window)


for _axes in (2, 3):
    rule(f"max_pool{_axes}d_with_indices")(partial(_max_pool, _axes))
    rule(f"avg_pool{_axes}d")(partial(_avg_pool, _axes))
rule("max_pool2d_with_indices_backward")(lambda call, *given: _max_pool_backward(2, call, *given))
rule("adaptive_max_pool2d_backward")(lambda call, *given: _max_pool_backward(2, call, *given))
rule("max_unpool2d")(partial(_max_unpool, 2))
rule("avg_pool2d_backward")(lambda call, *given: _avg_pool_backward(2, call, *given))
