"""Views, and operators that only rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch

from ..._trace import indexing, ops
from ..._trace.trace import Value
from .table import Call, Unsupported, rule, rules, with_an_axis

rules(
    permute=ops.transpose,
    unsqueeze=ops.expand_dims,
    select=indexing.select,
    t=lambda x: ops.transpose(x, range(x.ndim)[::-1]),
    unbind=lambda x, axis=0: [indexing.select(x, axis, place) for place in range(x.shape[axis])],
    stack=lambda parts, axis=0: ops.concatenate([ops.expand_dims(each, axis) for each in parts], axis),
    select_scatter=lambda x, part, axis, place: _with_selected(x, axis, place, part),
    select_backward=lambda dy, shape, axis, place: _with_selected(ops.full(dy.trace, shape, 0), axis, place, dy),
)


@rule("view", "_unsafe_view")
def view(x: Value, shape: Any) -> Value:
    if isinstance(shape, torch.dtype):
        raise Unsupported("reads a tensor's bits as another type", "Convert it with `to`.")
    return ops.reshape(x, shape)


@rule("squeeze")
def squeeze(x: Value, axes: ops.Axes = None) -> Value:
    return ops.squeeze(x, [axis for axis in ops.axes_of(x, axes) if x.shape[axis] == 1])


@rule("transpose")
def transpose(x: Value, a: int, b: int) -> Value:
    order = list(range(x.ndim))
    if order:
        order[a], order[b] = order[b], order[a]
    return ops.transpose(x, order)


@rule("expand")
def expand(x: Value, shape: Sequence[int], implicit: bool = False) -> Value:
    return ops.broadcast_to(x, [x.shape[axis - len(shape)] if size < 0 else size for axis, size in enumerate(shape)])


@rule("slice")
def slice_(x: Value, axis: int = 0, start: int | None = None, stop: int | None = None, stride: int = 1) -> Value:
    return ops.slice_axis(x, axis, *slice(start, stop, stride).indices(x.shape[axis]))


@rule("slice_scatter")
def slice_scatter(
    x: Value, part: Value, axis: int = 0, start: int | None = None, stop: int | None = None, stride: int = 1
) -> Value:
    return indexing.with_slice(x, axis, slice(start, stop).indices(x.shape[axis])[0], part, stride)


rules(slice_backward=lambda dy, shape, *where: slice_scatter(ops.full(dy.trace, shape, 0), dy, *where))


def _with_selected(x: Value, axis: int, place: int, part: Value) -> Value:
    return indexing.with_slice(x, axis, place % x.shape[axis], ops.expand_dims(part, axis))


@rule("split", "split_with_sizes", "unsafe_split")
def split(x: Value, sizes: int | Sequence[int], axis: int = 0) -> list[Value | None]:
    size = x.shape[axis]
    cuts = [*range(0, size, sizes), size] if isinstance(sizes, int) else accumulate(sizes, initial=0)
    return [ops.slice_axis(x, axis, start, stop) if stop > start else None for start, stop in pairwise(cuts)]


@rule("cat", takes_empty=True)
def cat(parts: Sequence[Value | None], axis: int = 0) -> Value:
    return ops.concatenate([each for each in parts if each], axis)


@rule("repeat")
def repeat(x: Value, counts: Sequence[int]) -> Value:
    pairs = list(zip(counts, (*[1] * (len(counts) - x.ndim), *x.shape), strict=True))
    apart = ops.reshape(x, [each for _, size in pairs for each in (1, size)])
    return ops.reshape(ops.broadcast_to(apart, [each for pair in pairs for each in pair]), [a * b for a, b in pairs])


@rule("flip")
def flip(x: Value, axes: Sequence[int]) -> Value:
    for axis in ops.axes_of(x, axes):
        x = indexing.flip(x, axis)
    return x


@rule("roll")
def roll(x: Value, shifts: Sequence[int], axes: Sequence[int] = ()) -> Value:
    x = x if axes else ops.reshape(x, [-1])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        x = indexing.roll(x, axis, shift)
    return x


@rule("unfold")
def unfold(x: Value, axis: int, size: int, step: int) -> Value:
    if not x.ndim:
        return with_an_axis(x)
    return ops.moveaxis(ops.windows(x, axis, size, step), axis % x.ndim + 1, -1)


@rule("unfold_backward")
def unfold_backward(dy: Value, shape: Sequence[int], axis: int, _: int, step: int) -> Value:
    axis %= len(shape)
    return ops.overlap_add(ops.moveaxis(dy, -1, axis + 1), axis, shape[axis], step)


def _with_last_axes(x: Value, sizes: Sequence[int], order: Sequence[int]) -> Value:
    """The channels and the image, cut into five axes of these sizes and put in this order."""
    first = x.ndim - 3
    return ops.transpose(ops.reshape(x, (*x.shape[:first], *sizes)), [*range(first), *(first + at for at in order)])


rules(
    pixel_shuffle=lambda x, n: _with_last_axes(x, (-1, n, n, *x.shape[-2:]), (0, 3, 1, 4, 2)),
    pixel_unshuffle=lambda x, n: _with_last_axes(x, (-1, x.shape[-2] // n, n, x.shape[-1] // n, n), (0, 2, 4, 1, 3)),
)


@rule("as_strided")
def as_strided(call: Call, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int | None = None) -> Value:
    tensor = call.arguments[0]
    owners = torch.full((tensor.untyped_storage().nbytes() // tensor.element_size(),), -1)
    own = owners.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    own.index_put_(torch.ones(x.shape, dtype=torch.bool).nonzero(as_tuple=True), torch.arange(x.size))
    places = owners.as_strided(shape, strides, tensor.storage_offset() if offset is None else offset)
    if places.min() < 0:
        raise Unsupported("reads memory outside its tensor", "Use slices or `unfold`.")
    if torch.equal(places.flatten(), torch.arange(x.size)):
        return ops.reshape(x, shape)
    return ops.take(ops.reshape(x, [-1]), ops.constant(x.trace, places.numpy()), 0)


@rule("constant_pad_nd")
def pad(x: Value, widths: Sequence[int], number: float = 0) -> Value:
    """PyTorch lists the last axis first."""
    for place in range(0, len(widths), 2):
        x = indexing.pad(x, -1 - place // 2, widths[place], widths[place + 1], number)
    return x


# Diagonals.


def _diagonal_number(x: Value) -> Value:
    return indexing.places(x, -1) - indexing.places(x, -2)


def _last(ndim: int, a: int, b: int) -> list[int]:
    """The order that moves two axes to the end."""
    return [*(axis for axis in range(ndim) if axis not in (a % ndim, b % ndim)), a % ndim, b % ndim]


@rule("diagonal")
def diagonal(x: Value, offset: int = 0, a: int = 0, b: int = 1) -> Value:
    x = ops.transpose(x, _last(x.ndim, a, b))
    top, left = max(-offset, 0), max(offset, 0)
    rows = ops.slice_axis(x, -2, top, top + min(x.shape[-2] - top, x.shape[-1] - left))
    columns = ops.reshape(indexing.places(rows, -2), (*[1] * (x.ndim - 2), rows.shape[-2], 1))
    return ops.squeeze(ops.take_along_axis(rows, columns + left if left else columns, -1), -1)


@rule("diagonal_backward")
def diagonal_backward(x: Value, shape: Sequence[int], offset: int, a: int, b: int) -> Value:
    order, top = _last(len(shape), a, b), max(-offset, 0)
    zeros = ops.full(x.trace, [shape[axis] for axis in order], 0, x.kind)
    rows = indexing.pad(ops.expand_dims(x, -1), -2, top, zeros.shape[-2] - top - x.shape[-1])
    return indexing.unpermute(ops.where(ops.equal(_diagonal_number(zeros), offset), rows, zeros), order)


rules(
    tril=lambda x, offset=0: ops.where(_diagonal_number(x) <= offset, x, 0),
    triu=lambda x, offset=0: ops.where(_diagonal_number(x) >= offset, x, 0),
    trace=lambda x: ops.sum(diagonal(x)),
    diagonal_copy=lambda x, *where: diagonal(x, *where),
    diag_embed=lambda call, x, offset=0, a=-2, b=-1: diagonal_backward(x, call.shape, offset, a, b),
)
