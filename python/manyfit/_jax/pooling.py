"""Reductions over sliding windows, and the derivatives of the largest and the smallest."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from .._trace import layers, ops
from .._trace.trace import Value
from .layout import inverse, pad_axis, permute, spread
from .rules import Equation, Item, rule
from .sliding import Slide, as_window, windows


class _Pool:
    """The axes that the window slides along come last, as they lie after a convolution."""

    def __init__(self, equation: Equation) -> None:
        sizes = equation["window_dimensions"]
        dilations = [equation.parameters.get(name, [1] * len(sizes)) for name in ("base_dilation", "window_dilation")]
        every = Slide.of_each(sizes, equation["window_strides"], equation["padding"], *dilations)
        self._order = sorted(range(len(every)), key=lambda axis: every[axis] != Slide())
        self.slides = {place: every[axis] for place, axis in enumerate(self._order) if every[axis] != Slide()}
        first = len(every) - len(self.slides)
        self.taps = range(first + 1, len(every) + len(self.slides), 2)
        """Their axes among the windows."""

    def arranged(self, x: Value) -> Value:
        return permute(x, self._order)

    def restored(self, y: Value) -> Value:
        return permute(y, inverse(self._order))

    def windows(self, x: Value, filler: Value | float) -> Value:
        x = self.arranged(x)
        for axis, slide in reversed(self.slides.items()):
            x = windows(x, axis, slide, filler)
        return x


@rule("reduce_window_sum")
def _sum(equation: Equation, x: Value) -> Value:
    pool = _Pool(equation)
    return pool.restored(ops.sum(pool.windows(x, 0), pool.taps))


@rule("reduce_window_max", "reduce_window_min")
def _extreme(equation: Equation, x: Value) -> Value:
    pool, is_max = _Pool(equation), equation.name == "reduce_window_max"
    equation.walk.lacks_gradient |= any(slide.dilation > 1 or slide.spacing > 1 for slide in pool.slides.values())
    y = ops.cast(pool.arranged(x), "real")
    y = y if is_max else -y
    for axis, slide in pool.slides.items():
        y = pad_axis(y, -math.inf, axis, 0, 0, slide.spacing - 1)
    if slides := list(pool.slides.values()):
        y = layers.max_pool(y, tuple(slide.taps for slide in slides), as_window(slides))
    y = y if is_max else -y
    if equation.kind != "real":  # a window of nothing but padding has no infinity to give
        limits = (0, 1) if equation.kind == "boolean" else (np.iinfo(equation.dtype).min, np.iinfo(equation.dtype).max)
        y = ops.minimum(ops.maximum(y, float(limits[0])), float(limits[1]))
    return pool.restored(ops.cast(y, equation.kind))


@rule("reduce_window")
def _fold(equation: Equation, *operands: Value) -> list[Item]:
    """With the user's function, one tap after another."""
    pool, count = _Pool(equation), len(operands) // 2
    equation.walk.lacks_gradient = True
    all_windows = list(map(pool.windows, operands[:count], operands[count:]))
    shape = tuple(size for axis, size in enumerate(all_windows[0].shape) if axis not in pool.taps)
    body = equation["jaxpr"]
    combine: Callable[..., Any] = jaxpr_as_fun(
        body if hasattr(body, "consts") else ClosedJaxpr(body, equation["consts"])
    )
    for _ in shape:
        combine = jax.vmap(combine)
    body = jax.make_jaxpr(combine)(*(jax.ShapeDtypeStruct(shape, each.dtype) for each in equation.operand_types))

    def tap(x: Value, places: tuple[int, ...]) -> Value:
        for axis, place in zip(pool.taps, places, strict=True):
            x = ops.slice_axis(x, axis, place, place + 1)
        return ops.reshape(x, shape)

    totals: list[Item] = [ops.broadcast_to(first, shape) for first in operands[count:]]
    for places in product(*(range(slide.taps) for slide in pool.slides.values())):
        totals = equation.walk.run(body, [*totals, *(tap(x, places) for x in all_windows)])
    return [pool.restored(y) if isinstance(y, Value) else y for y in totals]


def _winners(equation: Equation, pool: _Pool, x: Value) -> Value:
    """Whether each tap is the first of its window's largest, or smallest."""
    x = ops.stop_gradient(x)
    taps = pool.windows(x if equation["select_prim"].name == "ge" else -x, -math.inf)
    sizes = [taps.shape[axis] for axis in pool.taps]
    places = spread(ops.reshape(ops.arange(x.trace, math.prod(sizes)), sizes), pool.taps, taps.ndim)
    is_smaller = taps < ops.max(taps, pool.taps, keepdims=True)
    return ops.equal(places, ops.min(ops.where(is_smaller, places.size, places), pool.taps, keepdims=True))


@rule("select_and_gather_add")
def _gather_from_winners(equation: Equation, tangents: Value, x: Value) -> Value:
    pool = _Pool(equation)
    return pool.restored(ops.sum(ops.where(_winners(equation, pool, x), pool.windows(tangents, 0), 0), pool.taps))


@rule("select_and_scatter_add")
def _scatter_to_winners(equation: Equation, source: Value, x: Value) -> Value:
    pool = _Pool(equation)
    winners, lengths = _winners(equation, pool, x), pool.arranged(x).shape
    positions = [axis for axis in range(winners.ndim) if axis not in pool.taps]
    y = ops.where(winners, spread(pool.arranged(source), positions, winners.ndim), 0)
    for axis, slide in pool.slides.items():
        padded = ops.overlap_add(y, axis, slide.before + lengths[axis] + slide.after, slide.stride)
        y = pad_axis(padded, 0, axis, -slide.before, -slide.after)
    return pool.restored(y)
