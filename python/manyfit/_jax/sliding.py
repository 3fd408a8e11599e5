"""How a window slides along an axis, in a convolution or in pooling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._trace import layers, ops
from .._trace.trace import Value
from .layout import pad_axis


class Slide(NamedTuple):
    taps: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    """Padding below zero cuts."""
    spacing: int = 1
    """Of the input's elements, with padding between them."""
    dilation: int = 1
    """The spacing of the taps."""

    @staticmethod
    def of_each(taps: Any, strides: Any, padding: Any, spacings: Any, dilations: Any) -> list["Slide"]:
        """From JAX's parameters, each of which lists the axes."""
        by_axis = zip(taps, strides, padding, spacings, dilations, strict=True)
        return [Slide(*map(int, (size, stride, *sides, *rest))) for size, stride, sides, *rest in by_axis]

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1


def as_window(slides: Sequence[Slide], groups: int = 1) -> layers.Window:
    """It has no place for the spacing."""
    _, stride, before, after, _, dilation = zip(*slides, strict=True)
    return layers.Window(stride, before, after, dilation, groups)


def windows(x: Value, axis: int, slide: Slide, filler: Value | float = 0) -> Value:
    """The axis becomes [positions, taps]."""
    padded = pad_axis(x, filler, axis, slide.before, slide.after, slide.spacing - 1)
    return ops.windows(padded, axis, slide.taps, slide.stride, slide.dilation)
