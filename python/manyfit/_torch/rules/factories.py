"""Tensors made of nothing but a shape: numbers, ranges and random draws."""

import math
from typing import Any

from ..._trace import indexing, ops, special
from ..._trace.ops import Operand, where
from ..._trace.trace import MAX_INTEGER, Shape, Trace, Value
from .elementwise import clamp, scaled
from .table import Call, Unsupported, rule, rules

_TINY = 2.0**-126
"""The smallest normal float32."""


@rule("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", takes_empty=True)
def empty(call: Call, *_: Any) -> int:
    call.result.zero_()  # so that PyTorch and the trace agree on what is never written
    return 0


@rule("zeros", "zeros_like", "new_zeros", "zero", takes_empty=True)
def zeros(*_: Any) -> int:
    return 0


@rule("ones", "ones_like", "new_ones", takes_empty=True)
def ones(*_: Any) -> int:
    return 1


@rule("full", "full_like", "new_full", "scalar_tensor", "fill", takes_empty=True)
def full(*arguments: Any) -> Any:
    return arguments[-1]


rules(copy=lambda _, source, non_blocking=False: source, _new_zeros_with_same_feature_meta=lambda *_, **__: 0)


@rule("arange")
def arange(call: Call, *bounds: float) -> Value:
    start, step = bounds[0] if bounds[1:] else 0, bounds[2] if bounds[2:] else 1
    steps = scaled(ops.arange(call.trace, call.shape[0]), step)
    return steps + start if start else steps


@rule("linspace")
def linspace(call: Call, start: Operand, end: Operand, count: int) -> Operand:
    """Each half is counted from its own end, so that both ends are exact."""
    places = ops.arange(call.trace, count)
    last = ops.count(places) - 1
    step = ops.divide(end - start, ops.maximum(last, 1))
    return where(places * 2 < ops.maximum(last, 1), start + places * step, end - (last - places) * step)


@rule("logspace")
def logspace(call: Call, start: Operand, end: Operand, count: int, base: float = 10) -> Value:
    return ops.power(base, linspace(call, start, end, count))


@rule("eye")
def eye(call: Call, *_: int) -> Value:
    rows, columns = (ops.arange(call.trace, size) for size in call.shape)
    return ops.equal(ops.expand_dims(rows, 1), columns)


# Draws.


def _uniform(call: Call) -> Value:
    return ops.uniform(call.trace, call.shape)


def _open_uniform(trace: Trace, shape: Shape) -> Value:
    """Neither 0 nor 1, whose logarithms are of no use."""
    return ops.maximum(ops.uniform(trace, shape), 2.0**-25)


def _exponential(call: Call) -> Value:
    return -ops.log(_open_uniform(call.trace, call.shape))


def _normal(call: Call, mean: Operand = 0, deviation: Operand = 1) -> Value:
    """PyTorch passes no gradient to the mean and the deviation."""
    spread: Value = special.normal(call.trace, call.shape) * deviation
    return spread + mean


def _integers(call: Call, low: int, high: int) -> Value:
    if max(abs(low), abs(high), high - low) > MAX_INTEGER:
        raise Unsupported(f"draws integers beyond {MAX_INTEGER:,}", "Draw from a smaller range.")
    draw = ops.minimum(ops.floor(_uniform(call) * (high - low)), high - low - 1) + low
    return call.drawn(draw if call.result.is_floating_point() else ops.cast(draw, "integer"))


rules(
    rand=lambda call, _: call.drawn(_uniform(call)),
    rand_like=lambda call, _: call.drawn(_uniform(call)),
    randn=lambda call, _: call.drawn(special.normal(call.trace, call.shape)),
    randn_like=lambda call, _: call.drawn(special.normal(call.trace, call.shape)),
    randint=lambda call, *given: _integers(call, *(0, *given[:-1])[-2:]),
    randperm=lambda call, _: call.drawn(ops.argsort(_uniform(call), 0)),
    uniform=lambda call, _, low=0, high=1: call.drawn(low + (high - low) * _uniform(call)),
    exponential=lambda call, _, rate=1: call.drawn(_exponential(call) / rate),
    log_normal=lambda call, _, mean=1, deviation=2: call.drawn(ops.exp(_normal(call, mean, deviation))),
    geometric=lambda call, _, p: call.drawn(special.ceil(_exponential(call) / -math.log1p(-p))),
)


@rule("randint_like", "random")
def random(call: Call, _: Value, *bounds: Any) -> Value:
    if not bounds or not all(isinstance(each, int) for each in bounds):
        raise Unsupported("needs its bounds as plain integers", "Give them, or scale torch.rand and take its floor.")
    return _integers(call, *(0, *bounds)[-2:])


@rule("normal")
def normal(call: Call, *given: Any) -> Value:
    is_in_place = call.result is call.arguments[0]
    return call.drawn(_normal(call, *given[is_in_place:][:2]))


@rule("cauchy")
def cauchy(call: Call, _: Value, median: float = 0, width: float = 1) -> Value:
    return call.drawn(median + width * special.tan(math.pi * (_open_uniform(call.trace, call.shape) - 0.5)))


@rule("bernoulli")
def bernoulli(call: Call, x: Value, chance: Operand | None = None) -> Value:
    if chance is None:
        chance = 0.5 if call.result is call.arguments[0] else x
    return call.drawn(ops.cast(_uniform(call) < chance, "real"))


def _log_gamma_draw(shape: Value) -> Value:
    if shape.differentiable:
        raise Unsupported("would pass a gradient to the shape of a gamma law", "Use `sample`, and not `rsample`.")
    return special.log_gamma_draw(shape)


rules(
    _standard_gamma=lambda call, shape: call.drawn(ops.maximum(ops.exp(_log_gamma_draw(shape)), _TINY)),
    _sample_dirichlet=lambda call, shapes: call.drawn(
        clamp(ops.softmax(_log_gamma_draw(shapes), -1), _TINY, 1 - 2**-24)
    ),
)


@rule("native_dropout")
def dropout(call: Call, x: Value, chance: float, training: bool | None) -> tuple[Value, Operand]:
    if training is False:
        return x, True
    kept = call.drawn(ops.uniform(x.trace, x.shape) >= chance, call.result[1])
    return x * kept * (1 / (1 - chance) if chance < 1 else 0), kept


@rule("multinomial")
def multinomial(call: Call, weights: Value, count: int, replacement: bool = False) -> Value:
    if count > 1 and not replacement:  # the first to finish a race whose speeds are the weights
        times = -ops.log(_open_uniform(call.trace, weights.shape)) / weights
        return call.drawn(ops.slice_axis(ops.argsort(times, -1), -1, 0, count))
    sums = ops.expand_dims(ops.cumsum(weights, -1), -2)
    goals = _open_uniform(call.trace, call.shape) * indexing.select(sums, -1, -1)
    return call.drawn(ops.sum(sums < ops.expand_dims(goals, -1), -1))
