"""Convolutions, and the patches of `F.unfold` and `F.fold`."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ..._trace import indexing, layers, ops
from ..._trace.layers import Window
from ..._trace.trace import Shape, Value
from .products import transposed
from .table import Call, for_each, rule

Numbers = Sequence[int]


def _window(axes: int, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int = 1) -> Window:
    margins = for_each(padding, axes)
    return Window(for_each(stride, axes), margins, margins, for_each(dilation, axes), groups)


def _conv(x: Value, weight: Value, window: Window) -> Value:
    """Over three axes, it is one over two whose channels include the taps along the first."""
    if weight.ndim < 5:
        return layers.conv(x, weight, window)
    stride, before, after, dilation = (numbers[0] for numbers in window[:4])
    slabs = ops.moveaxis(ops.windows(ops.pad(x, 2, before, after), 2, weight.shape[2], stride, dilation), 2, 1)
    flat = ops.reshape(weight, (weight.shape[0], -1, *weight.shape[3:]))
    images = ops.reshape(slabs, (-1, flat.shape[1] * window.groups, *x.shape[3:]))
    y = layers.conv(images, flat, window.without_first_axis())
    return ops.moveaxis(ops.reshape(y, (*slabs.shape[:2], *y.shape[1:])), 1, 2)


def _conv_transpose(x: Value, weight: Value, window: Window, lengths: Shape) -> Value:
    """`lengths` are the result's, which a stride leaves open."""
    excess = zip(window.after, window.lengths(x.shape, weight.shape[2:]), lengths, strict=True)
    window = window._replace(after=tuple(after + usual - wanted for after, usual, wanted in excess))
    if weight.ndim < 5:
        return layers.conv_transpose(x, weight, window)
    stride, before, after, dilation = (numbers[0] for numbers in window[:4])
    flat = ops.reshape(weight, (weight.shape[0], -1, *weight.shape[3:]))
    images = ops.reshape(ops.moveaxis(x, 2, 1), (-1, x.shape[1], *x.shape[3:]))
    y = layers.conv_transpose(images, flat, window.without_first_axis())
    slabs = ops.moveaxis(ops.reshape(y, (x.shape[0], x.shape[2], -1, weight.shape[2], *lengths[1:])), 1, 2)
    return ops.pad(ops.overlap_add(slabs, 2, before + lengths[0] + after, stride, dilation), 2, -before, -after)


@rule("convolution")
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    is_transposed: bool,
    _: Numbers,
    groups: int,
) -> Value:
    window = _window(weight.ndim - 2, stride, padding, dilation, groups)
    y = _conv_transpose(x, weight, window, call.shape[2:]) if is_transposed else _conv(x, weight, window)
    return y + ops.reshape(bias, indexing.places(y, 1).shape) if bias else y


def _by_weights(x: Value, dy: Value, shape: Shape, window: Window) -> Value:
    """The gradient of a convolution of x by its weights, which have this shape."""
    rows, groups = x.shape[0], window.groups
    patches = layers.patches(x, shape[2:], window)
    for axis, size in enumerate(dy.shape[2:], -len(shape[2:])):  # `output_padding` may leave room for one more
        patches = ops.slice_axis(patches, axis, 0, size)
    columns = ops.reshape(patches, (rows, groups, prod(shape[1:]), -1))
    products = ops.matmul(ops.reshape(dy, (rows, groups, shape[0] // groups, -1)), transposed(columns))
    return ops.reshape(ops.sum(products, 0), shape)


@rule("convolution_backward")
def convolution_backward(dy: Value, x: Value, weight: Value, _: Numbers, *settings: Any) -> list[Value]:
    stride, padding, dilation, is_transposed, _, groups, _ = settings
    window, by_bias = _window(weight.ndim - 2, stride, padding, dilation, groups), ops.sum(dy, [0, *range(2, dy.ndim)])
    if not is_transposed:
        return [_conv_transpose(dy, weight, window, x.shape[2:]), _by_weights(x, dy, weight.shape, window), by_bias]
    dx = _conv(dy, weight, window)
    for axis in range(2, x.ndim):
        dx = ops.slice_axis(dx, axis, 0, x.shape[axis])
    return [dx, _by_weights(dy, x, weight.shape, window), by_bias]


@rule("im2col")
def unfold(x: Value, size: Numbers, dilation: Numbers, padding: Numbers, stride: Numbers) -> Value:
    return layers.patches(x, tuple(size), _window(2, stride, padding, dilation))


@rule("col2im")
def fold(
    call: Call, x: Value, _: Numbers, size: Numbers, dilation: Numbers, padding: Numbers, stride: Numbers
) -> Value:
    window = _window(2, stride, padding, dilation)
    positions = window.positions(call.shape, tuple(size))
    return layers.sum_of_patches(ops.reshape(x, (*call.shape[:-2], *size, *positions)), call.shape[-2:], window)
