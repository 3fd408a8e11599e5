"""Arithmetic, comparisons and functions of single numbers."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

from ..._trace import ops, special
from ..._trace.ops import Operand, where
from ..._trace.trace import Value
from .table import Call, Unsupported, rule, rules

Scalable = TypeVar("Scalable", Value, float)

LARGEST = 3.4028234663852886e38
"""Of float32."""


def scaled(x: Scalable, factor: float) -> Scalable:
    return x if factor == 1 else x * factor


def root(square: Value) -> Value:
    """A square root whose slope at zero is zero, as that of PyTorch's norms is."""
    is_zero = ops.equal(square, 0)
    return where(is_zero, 0, ops.sqrt(where(is_zero, 1, square))) if square.differentiable else ops.sqrt(square)


_ABSENT = np.zeros(())


@rule("_efficientzerotensor")
def absent(call: Call, *_: Any) -> Value:
    """The tangent of something that forward differentiation does not vary. Products with it are left out."""
    return Value(call.trace, "constant", (), (), "real", _ABSENT)


def _is_absent(x: Operand) -> bool:
    while isinstance(x, Value) and x.op in ("reshape", "broadcast", "transpose"):
        x = x.operands[0]
    return isinstance(x, Value) and x.attribute is _ABSENT


def unless_absent(product: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, a, b: absent(call) if _is_absent(a) or _is_absent(b) else product(a, b)


def _truth(x: Value) -> Value:
    return ops.cast(x, "boolean")


rules(
    exp=ops.exp,
    log=ops.log,
    sqrt=ops.sqrt,
    sin=ops.sin,
    cos=ops.cos,
    erf=ops.erf,
    abs=ops.absolute,
    mul=unless_absent(ops.multiply),
    eq=ops.equal,
    lt=ops.less,
    le=ops.less_equal,
    logical_not=lambda x: ~_truth(x),
    logical_and=ops.logical_and,
    logical_or=ops.logical_or,
    logical_xor=lambda a, b: ~ops.equal(_truth(a), _truth(b)),
    where=where,
    ne=lambda a, b: ~ops.equal(a, b),
    gt=lambda a, b: a > b,
    ge=lambda a, b: a >= b,
    neg=lambda x: -x,
    add=lambda a, b, alpha=1: a if _is_absent(b) else scaled(b, alpha) if _is_absent(a) else a + scaled(b, alpha),
    sub=lambda a, b, alpha=1: a - scaled(b, alpha),
    rsub=lambda a, b, alpha=1: b - scaled(a, alpha),
    addcmul=lambda x, a, b, value=1: x + scaled(a * b, value),
    addcdiv=lambda x, a, b, value=1: x + scaled(a / b, value),
    lerp=lambda a, b, weight: a + weight * (b - a),
    reciprocal=lambda x: 1 / x,
    rsqrt=lambda x: 1 / ops.sqrt(x),
    hypot=lambda a, b: ops.sqrt(a * a + b * b),
    exp2=lambda x: ops.power(2.0, x),
    log2=lambda x: ops.log(x) / math.log(2),
    log10=lambda x: ops.log(x) / math.log(10),
    deg2rad=lambda x: x * (math.pi / 180),
    rad2deg=lambda x: x * (180 / math.pi),
    floor=ops.floor,
    frac=lambda x: x - special.trunc(x),
    masked_fill=lambda x, mask, value: where(mask, value, x),
    heaviside=lambda x, at_zero: where(ops.equal(x, 0), at_zero, x > 0),
    isposinf=lambda x: ops.equal(x, math.inf),
    isneginf=lambda x: ops.equal(x, -math.inf),
    fmax=lambda a, b: where((a >= b) | special.isnan(b), a, b),
    fmin=lambda a, b: where((a <= b) | special.isnan(b), a, b),
    maximum=special.shared_maximum,
    minimum=special.shared_minimum,
    sgn=special.sign,
    special_ndtri=lambda p: math.sqrt(2) * special.erfinv(2 * p - 1),
)
for _name in (
    *("log1p", "expm1", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc"),
    *("erfinv", "lgamma", "digamma", "ceil", "trunc", "sign", "signbit", "isnan", "isinf", "fmod", "remainder"),
):
    rule(_name)(getattr(special, _name))


@rule("clone", "alias")
def same(x: Value) -> Value:
    return x


@rule("_to_copy")
def to_copy(call: Call, x: Value) -> Value:
    if call.result.is_floating_point() and call.result.dtype not in (torch.float32, torch.float64):
        raise Unsupported(f"rounds to {call.result.dtype}, but a stack computes in float32", "Leave the cast out.")
    return x


@rule("div")
def divide(a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(a, b)
    return special.trunc(ops.divide(a, b)) if rounding_mode else ops.divide(a, b)


@rule("floor_divide")
def floor_divide(a: Operand, b: Operand) -> Value:
    """The quotient may round up to a whole number that the exact one lies below, as 1 / 0.1 does."""
    return ops.floor((a - special.remainder(a, b)) / b + 0.5)


@rule("round")
def round_(x: Value, decimals: int = 0) -> Value:
    return special.round_half_even(x * 10.0**decimals) / 10.0**decimals if decimals else special.round_half_even(x)


@rule("pow")
def power(call: Call, base: Operand, exponent: Operand) -> Operand:
    if isinstance(base, Value) and not isinstance(exponent, Value):
        if exponent == 0:
            return 1
        if exponent in (0.5, -0.5, -1, -2):
            positive = ops.sqrt(base) if abs(exponent) < 1 else ops.power(base, -exponent)
            return positive if exponent > 0 else 1 / positive
    if isinstance(base, Value) and isinstance(exponent, Value) and (base.differentiable or exponent.differentiable):
        # PyTorch takes both slopes for zero where their formulas would multiply zero by infinity.
        base = where(ops.equal(exponent, 0), ops.stop_gradient(base), base)
        exponent = where(ops.equal(base, 0) & (exponent >= 0), ops.stop_gradient(exponent), exponent)
    y = ops.power(base, exponent)
    return y if call.result.is_floating_point() else ops.floor(y + 0.5)


@rule("clamp")
def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    """At a bound the gradient goes to x."""
    x = x if low is None else ops.maximum(low, x)
    return x if high is None else ops.minimum(high, x)


rules(clamp_min=lambda x, low: clamp(x, low), clamp_max=lambda x, high: clamp(x, None, high))


@rule("copysign")
def copysign(x: Value, other: Operand) -> Value:
    side = other if isinstance(other, Value) else ops.constant(x.trace, math.copysign(1, other))
    return ops.absolute(x) * where(special.signbit(side), -1, 1)


@rule("logaddexp")
def logaddexp(a: Value, b: Value) -> Value:
    largest = ops.stop_gradient(ops.maximum(a, b))
    shift = where(special.isinf(largest), 0, largest)
    return ops.log(ops.exp(a - shift) + ops.exp(b - shift)) + shift


@rule("logit")
def logit(x: Value, eps: float | None = None) -> Value:
    x = x if eps is None else clamp(x, eps, 1 - eps)
    return ops.log(x / (1 - x))


@rule("xlogy")
def xlogy(call: Call, x: Operand, y: Operand) -> Value:
    x, y = (each if isinstance(each, Value) else ops.constant(call.trace, each) for each in (x, y))
    return x * ops.log(where(ops.equal(x, 0) & (y <= 0), 1, y))


@rule("special_log_ndtr")
def log_normal_cdf(x: Value) -> Value:
    """Far to the left the tail would underflow, and its asymptotic series takes over."""
    is_far = x < -9
    far, near = where(is_far, x, -9), where(is_far, 0, x)
    tail = 0.5 * special.erfc(where(near < 0, -near, near) * math.sqrt(0.5))
    inverse = 1 / (far * far)
    series = special.log1p(inverse * (inverse * (3 - 15 * inverse) - 1))
    left = series - 0.5 * far * far - ops.log(far * -math.sqrt(math.tau))
    return where(is_far, left, where(near < 0, ops.log(where(near < 0, tail, 1)), special.log1p(-tail)))


@rule("sinc")
def sinc(x: Value) -> Value:
    is_zero = ops.equal(x, 0)
    angle = math.pi * where(is_zero, 1, x)
    return where(is_zero, 1, ops.sin(angle) / angle)


@rule("nan_to_num")
def nan_to_num(x: Value, nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Value:
    infinite = where(x > 0, LARGEST if posinf is None else posinf, -LARGEST if neginf is None else neginf)
    return where(special.isnan(x), nan or 0, where(special.isinf(x), infinite, x))


def _on_booleans(function: Callable[..., Value]) -> Callable[..., Value]:
    def apply(call: Call, *operands: Operand) -> Value:
        if call.result.dtype is not torch.bool:
            raise Unsupported("works on the bits of integers", "Use // and %, or make booleans of them.")
        return function(*operands)

    return apply


rules(
    bitwise_not=_on_booleans(ops.logical_not),
    bitwise_and=_on_booleans(ops.logical_and),
    bitwise_or=_on_booleans(ops.logical_or),
    bitwise_xor=_on_booleans(lambda a, b: ~ops.equal(a, b)),
)
