"""Operators that give an image another size, one axis at a time: interpolation, adaptive pooling and margins."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._trace import indexing, layers, ops
from ..._trace.layers import Window
from ..._trace.trace import Array, Shape, Value
from .pooling import in_two_and_three_axes, places_in_image, places_of_largest
from .table import Call, Unsupported, for_each, rule


class Taps(NamedTuple):
    """Along one axis, result i is the sum over k of `weights[i, k] * x[places[i, k]]`."""

    places: Array
    weights: Array | None = None
    """None where there is one tap, which is copied."""

    def _weighted(self, x: Value, axis: int) -> Value:
        if self.weights is None:
            return x
        return x * ops.constant(x.trace, self.weights.reshape(*self.weights.shape, *[1] * (x.ndim - axis - 2)))

    def apply(self, x: Value, axis: int) -> Value:
        length, size = x.shape[axis], len(self.places)
        if self.weights is not None:
            return ops.sum(self._weighted(ops.take(x, ops.constant(x.trace, self.places), axis), axis), axis + 1)
        if size % length == 0 and np.array_equal(self.places[:, 0], np.arange(size) * length // size):
            spread = ops.expand_dims(x, axis + 1)
            repeated = ops.broadcast_to(spread, indexing.resized(spread.shape, axis + 1, size // length))
            return ops.reshape(repeated, indexing.resized(x.shape, axis, size))
        return ops.take(x, ops.constant(x.trace, self.places[:, 0]), axis)

    def gradient(self, dy: Value, axis: int, length: int) -> Value:
        zeros = ops.full(dy.trace, indexing.resized(dy.shape, axis, length), 0)
        indices = [*[None] * axis, ops.constant(dy.trace, self.places)]
        return indexing.add_at(zeros, indices, self._weighted(ops.expand_dims(dy, axis + 1), axis))


TapsOf = Callable[..., Taps]
"""From an axis counted from the image's first, its length, its new size and the operator's settings."""


def _resampled(taps: TapsOf, axes: int, x: Value, shape: Shape, *settings: Any) -> Value:
    for own, axis in enumerate(range(x.ndim - axes, x.ndim)):
        x = taps(own, x.shape[axis], shape[axis], *settings).apply(x, axis)
    return x


def _gradient(taps: TapsOf, axes: int, dy: Value, shape: Shape, *settings: Any) -> Value:
    for own, axis in enumerate(range(dy.ndim - axes, dy.ndim)):
        dy = taps(own, shape[axis], dy.shape[axis], *settings).gradient(dy, axis, shape[axis])
    return dy


# Interpolation. PyTorch's own operator, applied to a ramp, says where each result is taken from.


def _sources(operator: Any, length: int, size: int, *settings: Any) -> Array:
    ramp = torch.arange(length, dtype=torch.float32, device="cpu")
    return np.asarray(operator(ramp[None, None], [size], *settings)[0, 0])


def _nearest(operator: Any) -> TapsOf:
    def taps(axis: int, length: int, size: int, *scales: float | None) -> Taps:
        places = _sources(operator, length, size, *scales[axis : axis + 1]).astype(np.int64)
        # At these two sizes, some of PyTorch's kernels ignore the factor, and so differ from their own derivatives.
        if size in (length, 2 * length) and (places != np.arange(size) * length // size).any():
            raise Unsupported(
                f"scales {length} values to {size} by a factor for which PyTorch has two answers",
                "Give `size`, or recompute_scale_factor=True.",
            )
        return Taps(places[:, None])

    return taps


def _linear(axis: int, length: int, size: int, align_corners: bool, *scales: float | None) -> Taps:
    sources = _sources(torch.ops.aten.upsample_linear1d, length, size, align_corners, *scales[axis : axis + 1])
    lower = np.minimum(sources.astype(np.int64), length - 1)
    part = sources - lower
    return Taps(np.stack([lower, np.minimum(lower + 1, length - 1)], 1), np.stack([1 - part, part], 1))


def _interpolation(name: str, axes: int, taps: TapsOf) -> None:
    rule(name)(lambda call, x, _, *settings: _resampled(taps, axes, x, call.shape, *settings))
    rule(f"{name}_backward")(lambda call, dy, _, __, *settings: _gradient(taps, axes, dy, call.shape, *settings))


for _axes, _name in enumerate(("linear", "bilinear", "trilinear"), 1):
    _interpolation(f"upsample_nearest{_axes}d", _axes, _nearest(torch.ops.aten.upsample_nearest1d))
    _interpolation(f"_upsample_nearest_exact{_axes}d", _axes, _nearest(torch.ops.aten._upsample_nearest_exact1d))
    _interpolation(f"upsample_{_name}{_axes}d", _axes, _linear)


# Adaptive pooling.


def _bins(_: int, length: int, size: int) -> Taps:
    """A short bin repeats its last place, without weight."""
    starts, stops = np.arange(size)[:, None] * length // size, -(-np.arange(1, size + 1)[:, None] * length // size)
    places = starts + np.arange((stops - starts).max())
    return Taps(np.minimum(places, stops - 1), (places < stops) / (stops - starts))


def _side_by_side(x: Value, counts: Shape) -> tuple[Value, Shape, Window]:
    """x with its bins made equal and apart, their size, and a window that visits them."""
    size, axes = [], len(counts)
    for axis, count in enumerate(counts, x.ndim - axes):
        places = _bins(0, x.shape[axis], count).places
        size.append(places.shape[1])
        x = Taps(places.reshape(-1, 1)).apply(x, axis)
    return x, tuple(size), Window(tuple(size), (0,) * axes, (0,) * axes, (1,) * axes)


@in_two_and_three_axes("_adaptive_avg_pool{}d")
def adaptive_avg_pool(call: Call, x: Value, _: Sequence[int], *, axes: int) -> Value:
    if any(x.shape[axis] % call.shape[axis] for axis in range(-axes, 0)):
        return _resampled(_bins, axes, x, call.shape)
    return layers.avg_pool(*_side_by_side(x, call.shape[-axes:]))


@in_two_and_three_axes("_adaptive_avg_pool{}d_backward")
def adaptive_avg_pool_backward(dy: Value, x: Value, *, axes: int) -> Value:
    return _gradient(_bins, axes, dy, x.shape)


@in_two_and_three_axes("adaptive_max_pool{}d")
def adaptive_max_pool(x: Value, counts: Sequence[int], *, axes: int) -> tuple[Value, Value]:
    bins, size, window = _side_by_side(x, for_each(counts, axes))
    places, *_ = _side_by_side(places_in_image(x, axes), for_each(counts, axes))
    return layers.max_pool(bins, size, window), places_of_largest(bins, places, size, window)


# Margins that repeat the image.


def _margins(name: str, fold: Callable[[Array, int], Array]) -> None:
    """`fold` brings places into the range from zero to its second argument."""

    def taps(axis: int, length: int, size: int, widths: Sequence[int]) -> Taps:
        before = widths[-2 - 2 * axis]  # PyTorch lists the last axis first
        return Taps(fold(np.arange(size)[:, None] - before, length - 1))

    names = [f"{name}{axes}d" for axes in (1, 2, 3)]
    rule(*names)(lambda call, x, widths: _resampled(taps, len(widths) // 2, x, call.shape, widths))
    rule(*(f"{each}_backward" for each in names))(
        lambda dy, x, widths: _gradient(taps, len(widths) // 2, dy, x.shape, widths)
    )


_margins("reflection_pad", lambda at, last: last - abs(last - abs(at)))
_margins("replication_pad", lambda at, last: at.clip(0, last))
