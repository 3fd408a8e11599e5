"""The operations that a graph has, with NumPy's names, broadcasting and negative axes.

Each is one function of <manyfit/graph.hpp>, and has its derivative. An operand may be a plain number, if another is a
Value. A tensor has at least one element: a framework's empty ones stay out of the trace.
"""

import builtins
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from .trace import KINDS, Array, Kind, Shape, Trace, Value, kind_of

Operand = Value | float
Axes = int | Sequence[int] | None


# Leaves.


def constant(trace: Trace, values: Any, kind: Kind | None = None) -> Value:
    """It is copied. One that repeats a single number may have the rows among its axes."""
    array = np.asarray(values)
    kind = kind or kind_of(array)
    if array.ndim > 0 and (array == array.flat[0]).all():
        return broadcast_to(constant(trace, array.flat[0], kind), array.shape)
    return Value(trace, "constant", (), array.shape, kind, array.astype(np.float32 if array.ndim else np.float64))


def full(trace: Trace, shape: Sequence[int], number: float, kind: Kind = "real") -> Value:
    return broadcast_to(constant(trace, number, kind), shape)


def arange(trace: Trace, count: int) -> Value:
    return Value(trace, "arange", (), (count,), "integer")


def step(trace: Trace) -> Value:
    return Value(trace, "step", (), (), "integer")


def count(x: Value, axes: Axes = None) -> Value:
    """How many elements lie along these axes. Unlike a number, it stays right in any formula when the rows change."""
    sizes = [constant(x.trace, x.shape[axis], "real") for axis in axes_of(x, axes)]
    return prod(sizes, start=constant(x.trace, 1.0))


def uniform(trace: Trace, shape: Sequence[int]) -> Value:
    """A multiple of 2^-24 from 0 up to 1. Each call is a draw of its own, anew for each member and step."""
    return Value(trace, "uniform", (), tuple(shape), "real")


def drawn(x: Value, sample: Callable[[], Array]) -> Value:
    """Marks x as random numbers of some law, which no gradient passes. In the comparison with the framework, what
    that drew stands in for them. Each `uniform` must reach the results through such a mark."""
    marked = Value(x.trace, "drawn", (x,), x.shape, x.kind, sample)
    marked.differentiable = False
    return marked


# Element by element.


def cast(x: Value, kind: Kind) -> Value:
    """A real number becomes an integer by losing its fraction."""
    if x.kind == kind:
        return x
    if x.op == "constant" and KINDS.index(kind) > KINDS.index(x.kind):
        return constant(x.trace, x.attribute, kind)
    return Value(x.trace, "cast", (x,), x.shape, kind)


def _alike(operands: Sequence[Operand], least: Kind) -> list[Value]:
    trace = next(each.trace for each in operands if isinstance(each, Value))
    values = [each if isinstance(each, Value) else constant(trace, each) for each in operands]
    kind = builtins.max(least, *(value.kind for value in values), key=KINDS.index)
    return [cast(value, kind) for value in values]


def _joint_shape(values: Sequence[Value]) -> Shape:
    shapes = {value.shape for value in values} - {()} or {()}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _function(op: str, least: Kind, result: Kind | None = None) -> Callable[..., Value]:
    def apply(*operands: Operand) -> Value:
        values = _alike(operands, least)
        return Value(values[0].trace, op, values, _joint_shape(values), result or values[0].kind)

    return apply


exp, log, sqrt, sin, cos = (_function(op, "real") for op in ("exp", "log", "sqrt", "sin", "cos"))
tanh, sigmoid, erf, floor = (_function(op, "real") for op in ("tanh", "sigmoid", "erf", "floor"))
add, subtract, multiply = (_function(op, "integer") for op in ("add", "subtract", "multiply"))
divide = _function("divide", "real")
less, less_equal, equal = (_function(op, "boolean", "boolean") for op in ("less", "less_equal", "equal"))
maximum, minimum = (_function(op, "boolean") for op in ("maximum", "minimum"))
"""Both keep a NaN. At a tie all the gradient goes to the second operand."""
absolute = _function("abs", "integer")
"""Its slope at zero is zero."""
_power = _function("power", "real")


def power(base: Operand, exponent: Operand) -> Value:
    """The result is real. Small whole powers become products."""
    number = number_in(exponent) if isinstance(exponent, Value) and not exponent.shape else exponent
    if not isinstance(base, Value) or isinstance(number, Value) or number not in (1, 2, 3, 4):
        return _power(base, exponent)
    x = cast(base, "real")
    square = x * x
    return x if number == 1 else square if number == 2 else square * (x if number == 3 else square)


def logical_not(x: Value) -> Value:
    return equal(x, False)


def logical_and(a: Operand, b: Operand) -> Value:
    return minimum(*(cast(each, "boolean") for each in _alike((a, b), "boolean")))


def logical_or(a: Operand, b: Operand) -> Value:
    return maximum(*(cast(each, "boolean") for each in _alike((a, b), "boolean")))


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    test = cast(condition, "boolean")
    values = [test, *_alike((test, yes, no), "boolean")[1:]]
    return Value(test.trace, "where", values, _joint_shape(values), values[1].kind)


def activation(x: Value, name: str) -> Value:
    """One that the option `activation` can name. These join the kernel of a dense layer before them."""
    return Value(x.trace, "activation", (cast(x, "real"),), x.shape, "real", name)


# Derivatives.


def stop_gradient(x: Value) -> Value:
    return Value(x.trace, "stop_gradient", (x,), x.shape, x.kind) if x.differentiable else x


def cotangent(y: Value) -> Value:
    """Stands for the gradient by y, in the formulas that `with_gradient` takes."""
    return Value(y.trace, "cotangent", (y,), y.shape, "real")


def with_gradient(dy: Value, pairs: Sequence[tuple[Value, Value]]) -> Value:
    """The y of `dy = cotangent(y)`, with a derivative of one's own: pairs of an x and the gradient by it."""
    y = dy.operands[0]
    operands = [each for x, dx in pairs if x.differentiable for each in (x, broadcast_to(cast(dx, "real"), x.shape))]
    return Value(y.trace, "with_gradient", (dy, *operands), y.shape, "real") if operands else stop_gradient(y)


# Axes.


def axes_of(x: Value, axes: Axes) -> Shape:
    """Counted from the start, and rising. None is all."""
    listed = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted(axis % x.ndim for axis in listed)) if x.ndim else ()


def reshape(x: Value, shape: Sequence[int]) -> Value:
    own = tuple(x.size // -prod(shape) if size == -1 else size for size in shape)
    assert prod(own) == x.size, (x, shape)
    x = x.operands[0] if x.op == "reshape" else x
    if x.op == "broadcast" and x.operands[0].size == 1:
        return broadcast_to(reshape(x.operands[0], ()), own)
    return x if own == x.shape else Value(x.trace, "reshape", (x,), own, x.kind)


def expand_dims(x: Value, axis: int) -> Value:
    axis %= x.ndim + 1
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Value, axes: Axes) -> Value:
    gone = axes_of(x, axes)
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    return x if tuple(shape) == x.shape else Value(x.trace, "broadcast", (x,), tuple(shape), x.kind)


def transpose(x: Value, order: Sequence[int]) -> Value:
    own = tuple(axis % x.ndim for axis in order)
    if x.op == "transpose":
        x, own = x.operands[0], tuple(x.attribute[axis] for axis in own)
    if own == tuple(range(x.ndim)):
        return x
    return Value(x.trace, "transpose", (x,), tuple(x.shape[axis] for axis in own), x.kind, own)


def moveaxis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source)
    return transpose(x, order)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def slice_axis(x: Value, axis: int, start: int, stop: int, stride: int = 1) -> Value:
    """As range(start, stop, stride), which must not be empty, and must lie in the axis."""
    axis %= x.ndim
    places = range(start, stop, stride)
    if len(places) > 1 and stride > 1:
        return squeeze(windows(slice_axis(x, axis, start, places[-1] + 1), axis, 1, stride), axis + 1)
    if len(places) > 1 and stride < 0:
        return take(x, constant(x.trace, np.array(places)), axis)
    if len(places) == x.shape[axis]:
        return x
    return Value(x.trace, "slice", (x,), _resized(x.shape, axis, len(places)), x.kind, (axis, start))


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    values = _alike(parts, "boolean")
    axis %= values[0].ndim
    shape = _resized(values[0].shape, axis, builtins.sum(value.shape[axis] for value in values))
    return Value(values[0].trace, "concatenate", values, shape, values[0].kind, axis) if values[1:] else values[0]


def pad(x: Value, axis: int, before: int, after: int, value: float = 0) -> Value:
    """A count below zero cuts."""
    axis %= x.ndim
    shape = _resized(x.shape, axis, before + x.shape[axis] + after)
    return Value(x.trace, "pad", (x,), shape, x.kind, (axis, before, after, value)) if before or after else x


def windows(x: Value, axis: int, taps: int, stride: int = 1, dilation: int = 1) -> Value:
    """The axis becomes [positions, taps]. Tap k of window p is element p * stride + k * dilation."""
    axis %= x.ndim
    positions = (x.shape[axis] - (taps - 1) * dilation - 1) // stride + 1
    shape = (*x.shape[:axis], positions, taps, *x.shape[axis + 1 :])
    return Value(x.trace, "windows", (x,), shape, x.kind, (axis, taps, stride, dilation))


def overlap_add(x: Value, axis: int, length: int, stride: int = 1, dilation: int = 1) -> Value:
    """The other way: this axis and the next become one of real zeros, plus each tap at its element."""
    axis %= x.ndim
    shape = (*x.shape[:axis], length, *x.shape[axis + 2 :])
    return Value(x.trace, "overlap_add", (cast(x, "real"),), shape, "real", (axis, length, stride, dilation))


def take_along_axis(x: Value, indices: Value, axis: int) -> Value:
    """The other axes broadcast. An index counts from 0. Out of range, one from the data is refused before training,
    and a computed one gives NaN."""
    axis %= x.ndim
    shape = np.broadcast_shapes(_resized(x.shape, axis, 1), indices.shape)
    return Value(x.trace, "gather", (x, cast(indices, "integer")), shape, x.kind, axis)


def take(x: Value, indices: Value, axis: int) -> Value:
    axis %= x.ndim
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    own = indices.shape or (1,)
    table = reshape(x, (*before, *[1] * (len(own) - 1), *x.shape[axis:]))
    picked = take_along_axis(table, reshape(indices, (*[1] * axis, *own, *[1] * len(after))), axis + len(own) - 1)
    return reshape(picked, (*before, *indices.shape, *after))


def scatter_add(values: Value, indices: Value, axis: int, shape: Sequence[int]) -> Value:
    """Real zeros of `shape`, plus each value where `take_along_axis` would have taken it from."""
    axis %= len(shape)
    filled = broadcast_to(cast(values, "real"), np.broadcast_shapes(_resized(tuple(shape), axis, 1), indices.shape))
    return Value(values.trace, "scatter", (filled, cast(indices, "integer")), tuple(shape), "real", axis)


# Reductions.


def _reduction(op: str, least: Kind) -> Callable[..., Value]:
    def apply(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
        (value,), own = _alike((x,), least), axes_of(x, axes)
        shape = tuple(1 if axis in own else size for axis, size in enumerate(x.shape))
        reduced = Value(x.trace, op, (value,), shape, value.kind, own) if own else value
        return reduced if keepdims else squeeze(reduced, own)

    return apply


sum, mean = _reduction("sum", "integer"), _reduction("mean", "real")
max, min = _reduction("max", "integer"), _reduction("min", "integer")
"""Ties share the gradient."""


def matmul(a: Value, b: Value) -> Value:
    """Each has two axes or more. The result is real. `x @ w + b` and `x @ w.T + b` get a dense layer's kernel."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return Value(a.trace, "matmul", _alike((a, b), "real"), shape, "real")


def _along(op: str, least: Kind, result: Kind | None = None) -> Callable[[Value, int], Value]:
    def apply(x: Value, axis: int) -> Value:
        (value,) = _alike((reshape(x, x.shape or (1,)),), least)
        return reshape(Value(x.trace, op, (value,), value.shape, result or value.kind, axis % value.ndim), x.shape)

    return apply


softmax, log_softmax = _along("softmax", "real"), _along("log_softmax", "real")
cumsum, cumprod = _along("cumsum", "integer"), _along("cumprod", "integer")
argsort = _along("argsort", "real", "integer")
"""Rising. Ties keep their order, and NaN comes last."""


def layer_norm(x: Value) -> Value:
    """Along the last axis, with 1e-5 added to the variance."""
    return Value(x.trace, "layer_norm", (x,), x.shape, "real", x.ndim - 1)


def cross_entropy(logits: Value, labels: Value) -> Value:
    """One for each label. The logits have a further, last axis. Its mean gets the built-in loss's kernel."""
    return Value(logits.trace, "cross_entropy", (logits, cast(labels, "integer")), labels.shape, "real")


# What is known of a value.


def _under_views(x: Value) -> Value:
    while x.op in ("reshape", "broadcast", "transpose", "slice"):
        x = x.operands[0]
    return x


def number_in(x: Value) -> float | None:
    """The one number that all its elements are, if it is such a constant."""
    bare = _under_views(x)
    return float(bare.attribute) if bare.op == "constant" and not bare.shape else None


def is_natural_data(x: Value) -> bool:
    """Whether it is integers of the data, none of which is negative. Use it only where a negative one would be refused
    as an index anyway: a saved graph may meet other data."""
    return _under_views(x).op == "input" and x.kind == "integer" and not x.trace.has_negative_data
