"""Convolutions, pooling and recurrent layers, each of which is one node of a graph. Layouts are PyTorch's."""

from collections.abc import Sequence
from typing import NamedTuple

from . import ops
from .trace import Shape, Value


class Window(NamedTuple):
    """How a window slides over the last axes. Each tuple has a number for each of them. Padding below zero cuts."""

    stride: Shape
    before: Shape
    after: Shape
    dilation: Shape
    groups: int = 1

    def _along_axes(self, shape: Shape, size: Shape) -> list[tuple[int, int, int, int]]:
        """The length, the window's span, the stride and all the padding."""
        return [
            (length, (taps - 1) * dilation + 1, stride, before + after)
            for length, taps, stride, before, after, dilation in zip(shape[-len(size) :], size, *self[:4], strict=True)
        ]

    def without_first_axis(self) -> "Window":
        return Window(self.stride[1:], self.before[1:], self.after[1:], self.dilation[1:], self.groups)

    def positions(self, shape: Shape, size: Shape) -> Shape:
        along = self._along_axes(shape, size)
        return tuple((length + added - span) // stride + 1 for length, span, stride, added in along)

    def lengths(self, shape: Shape, size: Shape) -> Shape:
        """Of the tensor that has the last sizes of this shape for its positions."""
        along = self._along_axes(shape, size)
        return tuple((length - 1) * stride + span - added for length, span, stride, added in along)


def _real(*values: Value) -> list[Value]:
    return [ops.cast(value, "real") for value in values]


def conv(x: Value, weight: Value, window: Window) -> Value:
    """x is [..., channels, one or two axes], and the weights [outputs, channels / groups, the window's size...]."""
    shape = (*x.shape[: 1 - weight.ndim], weight.shape[0], *window.positions(x.shape, weight.shape[2:]))
    return Value(x.trace, "conv", _real(x, weight), shape, "real", window)


def conv_transpose(x: Value, weight: Value, window: Window) -> Value:
    """The weights are [channels, outputs / groups, the window's size...]. The padding is cut from the result."""
    shape = (*x.shape[: 1 - weight.ndim], weight.shape[1] * window.groups, *window.lengths(x.shape, weight.shape[2:]))
    return Value(x.trace, "conv_transpose", _real(x, weight), shape, "real", window)


def _pool(op: str, x: Value, size: Shape, window: Window) -> Value:
    return Value(
        x.trace, op, _real(x), (*x.shape[: -len(size)], *window.positions(x.shape, size)), "real", (size, window)
    )


def max_pool(x: Value, size: Shape, window: Window) -> Value:
    """Over as many last axes as `size` has numbers. Of equal values, the first gets the gradient."""
    return _pool("max_pool", x, size, window)


def avg_pool(x: Value, size: Shape, window: Window) -> Value:
    """Padding counts as zeros."""
    return _pool("avg_pool", x, size, window)


def patches(x: Value, size: Shape, window: Window, padding: float = 0) -> Value:
    """What the window sees. The axes that it slides over become [its size..., the positions...]."""
    first = x.ndim - len(size)
    for place, (taps, stride, before, after, dilation) in enumerate(zip(size, *window[:4], strict=True)):
        axis = first + 2 * place
        x = ops.windows(ops.pad(x, axis, before, after, padding), axis, taps, stride, dilation)
        x = ops.moveaxis(x, axis + 1, first + place)
    return x


def sum_of_patches(x: Value, lengths: Shape, window: Window) -> Value:
    """The other way: an image of these lengths, to which each patch is added at its position."""
    first = x.ndim - 2 * len(lengths)
    for place in reversed(range(len(lengths))):
        (stride, before, after, dilation), axis = (numbers[place] for numbers in window[:4]), first + 2 * place
        x = ops.moveaxis(x, first + place, axis + 1)
        x = ops.pad(ops.overlap_add(x, axis, before + lengths[place] + after, stride, dilation), axis, -before, -after)
    return x


def lstm(x: Value, weights: Sequence[Value], h: Value, c: Value, reverse: bool = False) -> Value:
    """x is [..., steps, features], and the weights are weight_ih, weight_hh and the sum of the biases. It gives
    [..., steps + 1, width]: each step's h, and then the last c."""
    shape = (*x.shape[:-2], x.shape[-2] + 1, h.shape[-1])
    return Value(x.trace, "lstm", _real(x, *weights, h, c), shape, "real", reverse)


def gru(x: Value, weights: Sequence[Value], h: Value, reverse: bool = False) -> Value:
    """The weights are weight_ih, weight_hh, bias_ih and bias_hh. It gives each step's h."""
    return Value(x.trace, "gru", _real(x, *weights, h), (*x.shape[:-1], h.shape[-1]), "real", reverse)
