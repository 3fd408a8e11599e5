"""Operators that take indices. A negative one counts from the end only where it does in PyTorch."""

import math
from collections.abc import Sequence
from typing import Any

from ..._trace import indexing, ops
from ..._trace.ops import Operand, where
from ..._trace.trace import Value
from .elementwise import scaled
from .table import SIZED_BY_VALUES, Call, Unsupported, rule, rules, with_an_axis


def _along(x: Value, axis: int, index: Value) -> tuple[Value, list[Value | None]]:
    x = with_an_axis(x)
    return x, [*[None] * (axis % x.ndim), with_an_axis(index)]


def _value(x: Value, number: Operand) -> Value:
    return number if isinstance(number, Value) else ops.constant(x.trace, number, x.kind)


rules(
    take=lambda x, index: ops.take(ops.reshape(x, [-1]), indexing.from_start(index, x.size), 0),
    index_select=lambda x, axis, index: indexing.get(*_along(x, axis, index)),
    index_add=lambda x, axis, index, part, alpha=1: indexing.add_at(*_along(x, axis, index), scaled(part, alpha)),
    index_copy=lambda x, axis, index, part: indexing.put(*_along(x, axis, index), part),
)


@rule("index_fill")
def index_fill(x: Value, axis: int, index: Value, number: Operand) -> Value:
    x = with_an_axis(x)
    flags = ops.full(x.trace, [x.shape[axis]], False, "boolean")
    is_hit = indexing.put(*_along(flags, 0, indexing.from_start(index, x.shape[axis])), _value(flags, True))
    return where(ops.reshape(is_hit, indexing.places(x, axis).shape), number, x)


def _integers(call: Call, x: Value, indices: Sequence[Value | None]) -> list[Value | None]:
    """A constant mask becomes the places where it is true."""
    found: list[Value | None] = []
    for index, tensor in zip(indices, call.arguments[1], strict=True):
        if index is None or index.kind != "boolean":
            found.append(index and indexing.from_start(index, x.shape[len(found)]))
        elif index.varies:
            way_out = "To change some rows, as by a flip, write torch.where(mask[:, None], x.flip(-1), x)."
            raise Unsupported(f"with a mask {SIZED_BY_VALUES[0]}", f"{SIZED_BY_VALUES[1]} {way_out}")
        else:
            found += [ops.constant(x.trace, each.numpy()) for each in tensor.nonzero(as_tuple=True)]
    return found


@rule("index", "_unsafe_index")
def index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    return indexing.get(x, _integers(call, x, indices))


@rule("index_put", "_index_put_impl", takes_empty=True)
def index_put(
    call: Call, x: Value, indices: Sequence[Value | None], part: Value | None, adds: bool = False, unsafe: bool = False
) -> Value:
    if part is None or any(each is not None and not each.numel() for each in call.arguments[1]):
        return x
    (axis, mask), *others = [(axis, each) for axis, each in enumerate(indices) if each]
    if mask.kind == "boolean" and not others:
        after = x.ndim - axis - mask.ndim
        if part.size == math.prod(part.shape[max(part.ndim - after, 0) :]):  # the same for all that are chosen
            part = ops.reshape(part, part.shape[max(part.ndim - after, 0) :])
            return where(ops.reshape(mask, (*mask.shape, *[1] * after)), x + part if adds else part, x)
    return (indexing.add_at if adds else indexing.put)(x, _integers(call, x, indices), part)


# One index for each element of the result. It may be shorter than x along the other axes.


def _cropped(x: Value, shape: Sequence[int], but: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        x = x if axis == but else ops.slice_axis(x, axis, 0, size)
    return x


def _uncropped(x: Value, corner: Value) -> Value:
    for axis in range(x.ndim):
        corner = indexing.with_slice(_cropped(x, (*x.shape[: axis + 1], *corner.shape[axis + 1 :])), axis, 0, corner)
    return corner


@rule("gather")
def gather(x: Value, axis: int, index: Value, sparse_grad: bool = False) -> Value:
    x, index = with_an_axis(x), with_an_axis(index)
    return ops.take_along_axis(_cropped(x, index.shape, axis % x.ndim), index, axis)


@rule("scatter")
def scatter(x: Value, axis: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
    if reduce:
        return scatter_reduce(x, axis, index, source, "sum" if reduce == "add" else reduce)
    x, index = with_an_axis(x), with_an_axis(index)
    corner, values = _cropped(x, index.shape, axis % x.ndim), _scattered(x, index, source)
    return _uncropped(x, indexing.put_along_axis(corner, index, axis, values))


def _scattered(x: Value, index: Value, source: Operand) -> Value:
    return _cropped(with_an_axis(source), index.shape) if isinstance(source, Value) else _value(x, source)


@rule("scatter_add", "scatter_reduce")
def scatter_reduce(
    x: Value, axis: int, index: Value, source: Operand, how: str = "sum", include_self: bool = True
) -> Value:
    x, index = with_an_axis(x), with_an_axis(index)
    axis %= x.ndim
    corner, values = _cropped(x, index.shape, axis), _scattered(x, index, source)
    counts = ops.scatter_add(ops.constant(x.trace, 1.0), index, axis, corner.shape)
    takes_part = ops.logical_or(ops.equal(counts, 0), include_self)
    if how in ("sum", "mean"):
        own = corner if include_self else where(takes_part, corner, 0)
        total = own + ops.scatter_add(values, index, axis, corner.shape)
        mean = total / (counts + takes_part)
        return _uncropped(x, total if how == "sum" else mean if x.kind == "real" else ops.floor(mean))
    if how not in ("amax", "amin"):
        raise Unsupported("multiplies what it scatters", "Add logarithms with scatter_add.")
    reduction, neutral = (ops.max, -math.inf) if how == "amax" else (ops.min, math.inf)
    is_sent = ops.equal(ops.expand_dims(index, axis), ops.expand_dims(indexing.places(corner, axis), 1))
    offers = where(is_sent, ops.expand_dims(values, axis), neutral)
    own = ops.expand_dims(where(takes_part, corner, neutral), axis + 1)
    return _uncropped(x, reduction(ops.concatenate([own, offers], axis + 1), axis + 1))


# Embeddings.


@rule("embedding")
def embedding(table: Value, index: Value, padding: int = -1, by_frequency: bool = False, sparse: bool = False) -> Value:
    if by_frequency and table.differentiable:
        raise Unsupported("scales its gradient by frequency", "Leave scale_grad_by_freq out.")
    if padding >= 0 and table.differentiable:
        table = where(ops.equal(indexing.places(table, 0), padding), ops.stop_gradient(table), table)
    return ops.take(table, index, 0)


@rule("embedding_dense_backward")
def embedding_backward(dy: Value, index: Value, count: int, padding: int, _: bool) -> Value:
    total = indexing.add_at(ops.full(dy.trace, (count, dy.shape[-1]), 0), [index], dy)
    return where(ops.equal(indexing.places(total, 0), padding), 0, total)


# Places among sorted numbers.


@rule("searchsorted")
def searchsorted(
    edges: Value, x: Operand, right: bool = False, side: str | None = None, sorter: Any = None, out_int32: bool = False
) -> Value:
    """Counting does not need them sorted."""
    x = ops.expand_dims(x if isinstance(x, Value) else ops.constant(edges.trace, x), -1)
    edges = ops.expand_dims(edges, -2) if edges.ndim > 1 else edges
    return ops.sum(~(x < edges) if right or side == "right" else ~(x <= edges), -1)


rules(
    bucketize=lambda x, edges, **options: searchsorted(edges, x, **options),
    isin=lambda x, members, assume_unique=False, invert=False: _is_in(x, members, invert),
)


def _is_in(x: Operand, members: Operand, invert: bool) -> Value:
    x = ops.expand_dims(x, -1) if isinstance(x, Value) else x
    members = ops.reshape(members, [-1]) if isinstance(members, Value) else members
    return ops.equal(ops.max(ops.equal(x, members), -1), not invert)
