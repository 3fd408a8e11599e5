"""JAX's one convolution, which is also the transposed one and both gradients. Here it has PyTorch's layout:
x is [batch, channels, axes...], and the kernel [outputs, channels / groups, taps...]."""

import math
from collections.abc import Sequence
from functools import reduce

from .._trace import layers, ops
from .._trace.trace import Trace, Value
from .known import under_views
from .layout import flip, inverse, permute
from .rules import Equation, rule
from .sliding import Slide, as_window, windows


@rule("conv_general_dilated")
def _general(equation: Equation, x: Value, kernel: Value) -> Value:
    x_order, kernel_order, y_order = (list(map(int, order)) for order in equation["dimension_numbers"])
    has_rows = _may_have_rows(kernel)
    x, kernel = permute(x, x_order), permute(kernel, kernel_order)
    fields = [equation[name] for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation")]
    slides = Slide.of_each(kernel.shape[2:], *fields)
    groups = int(equation["feature_group_count"])
    if equation["batch_group_count"] > 1:
        groups = int(equation["batch_group_count"])
        parts = ops.moveaxis(ops.reshape(x, (groups, -1, *x.shape[1:])), 0, 1)
        x = ops.reshape(parts, (parts.shape[0], -1, *x.shape[2:]))
    return ops.cast(permute(_convolve(x, kernel, slides, groups, has_rows), inverse(y_order)), equation.kind)


def _may_have_rows(kernel: Value) -> bool:
    """It has them in the gradient by a kernel, and where each row has its own. A wrong guess costs only speed."""
    is_repeated = under_views(kernel).size < kernel.size
    return is_repeated or any(value.op in ("input", "uniform") for value in Trace(results=[kernel]).needed())


def _convolve(x: Value, kernel: Value, slides: Sequence[Slide], groups: int, has_rows: bool) -> Value:
    if len(slides) > 2:
        # The first axis leaves its positions to the batch, and its taps to the channels.
        planes = ops.moveaxis(windows(x, 2, slides[0]), 2, 1)
        x = ops.reshape(planes, (math.prod(planes.shape[:2]), -1, *x.shape[3:]))
        y = _convolve(x, ops.reshape(kernel, (kernel.shape[0], -1, *kernel.shape[3:])), slides[1:], groups, has_rows)
        return ops.moveaxis(ops.reshape(y, (*planes.shape[:2], *y.shape[1:])), 1, 2)
    if has_rows or not slides:
        return _as_product(x, kernel, slides, groups)
    if any(slide.spacing > 1 for slide in slides):
        return _transposed(x, kernel, slides, groups)
    return layers.conv(x, kernel, as_window(slides, groups))


def _transposed(x: Value, kernel: Value, slides: Sequence[Slide], groups: int) -> Value:
    """JAX spaces out the input with zeros. Adding each input's mirrored kernel to the result gives the same."""
    taps = kernel.shape[2:]
    by_group = ops.moveaxis(ops.reshape(kernel, (groups, -1, *kernel.shape[1:])), 1, 2)
    weight = reduce(flip, range(2, kernel.ndim), ops.reshape(by_group, (x.shape[1], -1, *taps)))
    reverse = [
        each._replace(stride=each.spacing, before=each.span - 1 - each.before, after=each.span - 1 - each.after)
        for each in slides
    ]
    y = layers.conv_transpose(x, weight, as_window(reverse, groups))
    for axis, slide in enumerate(slides, 2):
        y = ops.slice_axis(y, axis, 0, y.shape[axis], slide.stride)
    return y


def _as_product(x: Value, kernel: Value, slides: Sequence[Slide], groups: int) -> Value:
    """One for each group and channel, since either may be the rows, which a product cannot merge with the taps."""
    batch, outputs, channels = x.shape[0], *kernel.shape[:2]
    for axis in reversed(range(len(slides))):
        x = windows(x, 2 + axis, slides[axis])
    positions, taps = x.shape[2::2], math.prod(kernel.shape[2:])
    patches = permute(x, [1, 0, *range(2, x.ndim, 2), *range(3, x.ndim, 2)])
    left = ops.reshape(patches, (groups, channels, -1, taps))
    right = permute(ops.reshape(kernel, (groups, -1, channels, taps)), [0, 2, 3, 1])
    by_group = ops.reshape(ops.sum(ops.matmul(left, right), 1), (groups, batch, math.prod(positions), -1))
    return ops.reshape(permute(by_group, [1, 0, 3, 2]), (batch, outputs, *positions))
