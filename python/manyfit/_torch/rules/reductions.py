"""Sums, extremes, norms, running totals and order. The recorder restores the axes that `keepdim` asks for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._trace import indexing, ops, special
from ..._trace.ops import where
from ..._trace.trace import Value
from .elementwise import root
from .table import Call, rule, rules, with_an_axis

Axes = int | Sequence[int] | None


def _or_all(axes: Axes) -> Axes:
    """To PyTorch no axes are all axes."""
    return None if axes == [] else axes


def _reducing(reduce: Callable[[Value, Axes], Any]) -> Callable[..., Any]:
    return lambda x, axes=None, keepdim=False: reduce(x, _or_all(axes))


def _rounded_first(reduce: Callable[[Value, Axes], Value]) -> Callable[..., Value]:
    """With an integer `dtype` each element loses its fraction, and not the total."""

    def apply(call: Call, x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
        is_narrowed = x.kind == "real" and not call.result.is_floating_point()
        return reduce(ops.cast(x, "integer") if is_narrowed else x, _or_all(axes))

    return apply


rules(
    sum=_rounded_first(ops.sum),
    prod=_rounded_first(special.prod),
    mean=_reducing(ops.mean),
    amax=_reducing(ops.max),
    amin=_reducing(ops.min),
    logsumexp=_reducing(special.logsumexp),
    nansum=_reducing(lambda x, axes: ops.sum(where(special.isnan(x), 0, x), axes)),
    count_nonzero=_reducing(lambda x, axes: ops.sum(ops.cast(x, "boolean"), axes)),
    any=lambda x, axes=None, keepdim=False: ops.max(ops.cast(x, "boolean"), axes),
    all=lambda x, axes=None, keepdim=False: ops.min(ops.cast(x, "boolean"), axes),
    aminmax=lambda x, dim=None, keepdim=False: (ops.min(x, dim), ops.max(x, dim)),
    argmax=lambda x, axis=None, keepdim=False: special.argmax(*_flat_unless(x, axis)),
    argmin=lambda x, axis=None, keepdim=False: special.argmin(*_flat_unless(x, axis)),
    max=lambda x, axis=None, keepdim=False: ops.max(x) if axis is None else _extreme(special.argmax, x, axis),
    min=lambda x, axis=None, keepdim=False: ops.min(x) if axis is None else _extreme(special.argmin, x, axis),
    cumsum=ops.cumsum,
    cumprod=ops.cumprod,
    cummax=lambda x, axis: _running_best(x, x, axis),
    cummin=lambda x, axis: _running_best(x, -x, axis),
)


def _flat_unless(x: Value, axis: int | None) -> tuple[Value, int]:
    return (ops.reshape(x, [-1]), 0) if axis is None or not x.ndim else (x, axis)


def _extreme(find: Callable[[Value, int], Value], x: Value, axis: int) -> tuple[Value, Value]:
    """The first of ties gets all the gradient."""
    x, axis = _flat_unless(x, axis)
    place = find(x, axis)
    if x.differentiable:
        return ops.take_along_axis(x, ops.expand_dims(place, axis), axis), place
    return (ops.max if find is special.argmax else ops.min)(x, axis), place


def _running_best(x: Value, merit: Value, axis: int) -> tuple[Value, Value]:
    x, merit = with_an_axis(x), with_an_axis(ops.stop_gradient(merit))
    is_record = ops.equal(merit, special.cummax(merit, axis)) | special.isnan(merit)
    place = special.cummax(where(is_record, indexing.places(x, axis), 0), axis)
    return ops.take_along_axis(x, place, axis), place


@rule("logcumsumexp")
def logcumsumexp(x: Value, axis: int) -> Value:
    """Each result has a shift of its own, since an early one may lie far below the largest."""
    x = ops.moveaxis(with_an_axis(x), axis, -1)
    is_earlier = ops.expand_dims(indexing.places(x, -1), -1) >= indexing.places(x, -1)
    return ops.moveaxis(special.logsumexp(where(is_earlier, ops.expand_dims(x, -2), -math.inf), -1), -1, axis)


# Spread.


@rule("var_mean")
def var_mean(
    x: Value, axes: Axes = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    axes, correction = _or_all(axes), 1 if correction is None else correction
    mean = ops.mean(x, axes, keepdims=True)
    deviation = x - mean
    if not correction:
        return ops.mean(deviation * deviation, axes), mean
    return ops.sum(deviation * deviation, axes) / ops.maximum(ops.count(x, axes) - correction, 0), mean


@rule("std_mean")
def std_mean(x: Value, *axes: Any, **options: Any) -> tuple[Value, Value]:
    variance, mean = var_mean(x, *axes, **options)
    return root(variance), mean


rules(
    var=lambda x, *axes, **options: var_mean(x, *axes, **options)[0],
    std=lambda x, *axes, **options: std_mean(x, *axes, **options)[0],
)


@rule("linalg_vector_norm", "norm")
def norm(x: Value, order: float | None = 2, axes: Axes = None, keepdim: bool = False) -> Value:
    """Where it or an element is zero, that has no gradient."""
    axes, size = _or_all(axes), ops.absolute(x)
    if order is None or order == 2:
        return root(ops.sum(x * x, axes, keepdim))
    if order in (0, 1):
        return ops.sum(size if order else ops.cast(x, "boolean"), axes, keepdim)
    if math.isinf(order):
        return (ops.max if order > 0 else ops.min)(size, axes, keepdim)
    return _power_flat_at_zero(ops.sum(_power_flat_at_zero(size, order), axes, keepdim), 1 / order)


rules(dist=lambda a, b, order=2: norm(a - b, order))


def _power_flat_at_zero(x: Value, exponent: float) -> Value:
    is_zero = ops.equal(x, 0)
    return where(is_zero, 0 if exponent > 0 else math.inf, ops.power(where(is_zero, 1, x), exponent))


# Order. Where PyTorch leaves the order of ties open, its result is made stable too, so that the two can be compared.


def _ranked(x: Value, axis: int, start: int, stop: int | None, descending: bool = False) -> tuple[Value, Value]:
    x = with_an_axis(x)
    key = ops.stop_gradient(x)
    order = ops.argsort(where(special.isnan(key), -math.inf, -key) if descending else key, axis)
    order = order if stop is None else ops.slice_axis(order, axis, start, stop)
    return ops.take_along_axis(x, order, axis), order


def _ranked_like_pytorch(call: Call, x: Value, axis: int, start: int, count: int, descending: bool) -> Any:
    stable = call.arguments[0].reshape(x.shape or [1]).sort(dim=axis, descending=descending, stable=True)
    for result, part in zip(call.result, stable, strict=True):
        result.copy_(part.narrow(axis, start, count).reshape(result.shape))
    return _ranked(x, axis, start, start + count, descending)


@rule("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: bool | None = False) -> tuple[Value, Value]:
    return _ranked(x, dim, 0, None, descending)


@rule("topk")
def topk(call: Call, x: Value, count: int, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    return _ranked_like_pytorch(call, x, axis, 0, count, largest)


@rule("kthvalue")
def kthvalue(call: Call, x: Value, rank: int, axis: int = -1, keepdim: bool = False) -> Any:
    return _ranked_like_pytorch(call, x, axis, rank - 1, 1, False)


@rule("median")
def median(x: Value, axis: int | None = None, keepdim: bool = False) -> Value | tuple[Value, Value]:
    """The lower of two, or a NaN if there is one. Over all elements, ties share the gradient."""
    flat, along = _flat_unless(x, axis)
    middle = ops.full(x.trace, [1] * flat.ndim, 0.5) * (ops.count(flat, along) - 1)
    place = ops.take_along_axis(_ranked(flat, along, 0, None)[1], ops.cast(middle, "integer"), along)
    is_nan = special.isnan(flat)
    place = where(ops.max(is_nan, along, keepdims=True), ops.expand_dims(special.argmax(is_nan, along), along), place)
    value = ops.take_along_axis(flat, place, along)
    if axis is not None:
        return value, place
    is_tied = ops.equal(flat, value)
    return special.with_slope_of(value, ops.sum(where(is_tied, flat, 0)) / ops.sum(is_tied))
