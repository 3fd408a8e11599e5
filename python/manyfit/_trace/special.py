"""Functions that the engines lack, as formulas of those that they have.

Each is good to a few roundings of float32, and can be differentiated again. A branch that is not taken gets a harmless
argument, since zero times its infinite slope would be NaN.
"""

import math
from collections.abc import Sequence

import numpy as np

from . import ops
from .ops import Axes, Operand, where
from .trace import MAX_INTEGER, Trace, Value


def with_slope_of(value: Value, x: Value) -> Value:
    """`value`, differentiated as if it were x."""
    fixed = ops.stop_gradient(value)
    return fixed + (x - ops.stop_gradient(x)) if x.differentiable else fixed


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def _values(a: Operand, b: Operand) -> tuple[Value, Value]:
    trace = next(each.trace for each in (a, b) if isinstance(each, Value))
    first, second = (each if isinstance(each, Value) else ops.constant(trace, each) for each in (a, b))
    return first, second


# Signs and whole numbers.


def isnan(x: Value) -> Value:
    return ~ops.equal(x, x)


def isinf(x: Value) -> Value:
    return ops.equal(ops.absolute(x), math.inf)


def signbit(x: Value) -> Value:
    """Whether it is negative, or the negative zero."""
    return (x < 0) | (1 / x < 0)


def sign(x: Value) -> Value:
    """It keeps a NaN."""
    return where(x > 0, 1, where(x < 0, -1, ops.stop_gradient(x)))


def ceil(x: Value) -> Value:
    return -ops.floor(-x) if x.kind == "real" else x


def trunc(x: Value) -> Value:
    return where(x < 0, ceil(x), ops.floor(x)) if x.kind == "real" else x


def round_half_even(x: Value) -> Value:
    if x.kind != "real":
        return x
    below = ops.floor(x)
    fraction, is_odd = x - below, ops.floor(below * 0.5) < below * 0.5
    return below + ((fraction > 0.5) | (ops.equal(fraction, 0.5) & is_odd))


def _halves(x: Value) -> tuple[Value, Value]:
    """Two numbers of 12 bits whose sum is x (Veltkamp's split), so that their products are exact."""
    scaled = x * 4097
    high = scaled - (scaled - x)
    return high, x - high


def fmod(a: Operand, b: Operand) -> Value:
    """With the sign of the dividend. It is exact for quotients up to 2^24."""
    x, y = _values(a, b)
    if "real" not in (x.kind, y.kind):
        return x - ops.cast(x / y, "integer") * y
    size, period = ops.absolute(x), ops.absolute(y)
    quotient = ops.floor(size / period)
    product = quotient * period
    (q_high, q_low), (p_high, p_low) = _halves(quotient), _halves(period)
    rounding = q_high * p_high - product + q_high * p_low + q_low * p_high + q_low * p_low
    rest = where(size < period, size, size - product - rounding)
    is_over = rest < 0  # the division has rounded up to a whole number
    rest = where(is_over, rest + period, rest)
    return with_slope_of(where(x < 0, -rest, rest), x - (quotient - is_over) * sign(x) * sign(y) * y)


def remainder(a: Operand, b: Operand) -> Value:
    """With the sign of the divisor."""
    x, y = _values(a, b)
    rest = fmod(x, y)
    return where(where(y < 0, rest > 0, rest < 0), rest + y, rest)


# Exponentials and logarithms.


def log1p(x: Value) -> Value:
    rounded = 1.0 + x
    lost = where(ops.absolute(x) < 1, (x - (rounded - 1)) / rounded, 0)
    return ops.log(rounded) + ops.stop_gradient(lost)


def expm1(x: Value) -> Value:
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 9)])
    grown = ops.exp(x)
    return with_slope_of(where(ops.absolute(x) < 0.5, series, grown - 1), grown)


def sinh(x: Value) -> Value:
    series = x * _polynomial(x * x, [1 / math.factorial(n) for n in range(1, 13, 2)])
    up, down = ops.exp(x * 0.5), ops.exp(x * -0.5)  # exp(x) would overflow before the result does
    difference = up * 0.5 * up - down * 0.5 * down
    return with_slope_of(where(ops.absolute(x) < 1, series, difference), difference)


def cosh(x: Value) -> Value:
    half = sinh(x * 0.5)
    return 1 + 2 * half * half


_FAR = 4096.0
"""From here on, 1 is lost beside a square."""


def asinh(x: Value) -> Value:
    side = where(x < 0, -1.0, 1.0)
    size = x * side
    near, far = where(size > _FAR, 0, size), where(size > _FAR, size, 1)
    square = near * near
    return side * where(size > _FAR, ops.log(far) + math.log(2), log1p(near + square / (1 + ops.sqrt(1 + square))))


def acosh(x: Value) -> Value:
    above, far = where(x > _FAR, 1.0, x - 1), where(x > _FAR, x, 1)
    return where(x > _FAR, ops.log(far) + math.log(2), log1p(above + ops.sqrt(above) * ops.sqrt(above + 2)))


def atanh(x: Value) -> Value:
    return (log1p(x) - log1p(-x)) * 0.5


# Angles.


def tan(x: Value) -> Value:
    return ops.sin(x) / ops.cos(x)


def _small_atan(x: Value) -> Value:
    """From -1 to 1. The series of half the angle is short."""
    half = x / (1 + ops.sqrt(1 + x * x))
    return half * _polynomial(half * half, [2 * (-1) ** n / (2 * n + 1) for n in range(11)])


def atan(x: Value) -> Value:
    is_steep = ops.absolute(x) > 1
    angle = _small_atan(where(is_steep, -1, x) / where(is_steep, x, 1))
    return angle + where(is_steep, where(x < 0, -math.pi / 2, math.pi / 2), 0)


def atan2(a: Operand, b: Operand) -> Value:
    """The angle of the point (b, a). At the origin its gradient is zero."""
    y, x = (ops.cast(each, "real") for each in _values(a, b))
    is_steep, is_corner = ops.absolute(y) > ops.absolute(x), isinf(x) & isinf(y)
    rise = where(is_corner, sign(y), where(is_steep, -x, y))
    run = where(is_corner, sign(x), where(is_steep, y, x))
    turn = where(is_steep, math.pi / 2, where(signbit(x), math.pi, 0))
    return _small_atan(rise / where(ops.equal(run, 0), math.inf, run)) + where(signbit(y), -turn, turn)


def asin(x: Value) -> Value:
    return atan2(x, ops.sqrt(1 - x) * ops.sqrt(1 + x))


def acos(x: Value) -> Value:
    return atan2(ops.sqrt(1 - x) * ops.sqrt(1 + x), x)


# The error function.

# fmt: off
_SCALED_ERFC = (
    1.27697839, -0.0927637974, -0.166031294, 0.164050564, -0.0542061594, -0.00802623973,
    0.00864690655, 0.00122451417, -0.00128281953, -0.000320338981, 5.97445257e-05,
)
"""(1 + 2x) exp(x^2) erfc(x) in powers of (x - 2) / (x + 2), fitted by least squares from 0 to 10.5."""
_ERFINV_CENTRE = (
    1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
    -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08,
)
_ERFINV_TAILS = (
    2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
    -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257,
)
"""Both are from Giles, "Approximating the erfinv function"."""
# fmt: on


def erfc(x: Value) -> Value:
    size = ops.minimum(ops.absolute(x), 10.5)
    coarse = ops.floor(size * 64) / 64  # its square is exact, where the exponential would magnify a rounding
    bell = ops.exp(-coarse * coarse) * ops.exp((coarse - size) * (coarse + size))
    tail = _polynomial((size - 2) / (size + 2), _SCALED_ERFC) / (1 + 2 * size) * bell
    return with_slope_of(where(x < 0, 2 - tail, tail), -ops.erf(x))


def erfinv(x: Value) -> Value:
    """Its first three derivatives are exact."""
    is_end = ops.equal(ops.absolute(x), 1)
    inner = where(is_end, 0.0, x)
    fixed = ops.stop_gradient(inner)
    depth = -ops.log((1 - fixed) * (1 + fixed))
    centre, tails = _polynomial(depth - 2.5, _ERFINV_CENTRE), _polynomial(ops.sqrt(depth) - 3, _ERFINV_TAILS)
    y = fixed * where(depth < 5, centre, tails)
    if x.differentiable:  # Taylor's series around x itself adds nothing but the derivatives
        move = (inner - fixed) * (ops.exp(y * y) * (math.sqrt(math.pi) / 2))
        y = y + move * (1 + move * (y + move * ((1 + 4 * y * y) / 3)))
    return where(is_end, x * where(is_end, math.inf, 0), y)


# The gamma function.


def _zeta_less_one(power: int) -> float:
    return float((np.arange(2.0, 1000) ** -power).sum() + 999.5 ** (1 - power) / (power - 1))


_DIGAMMA_AT_TWO = (1 - np.euler_gamma, *((-1) ** n * _zeta_less_one(n) for n in range(2, 17)))
"""Taylor's series."""
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}


class _GammaRanges:
    """An argument below -1/2 is mirrored. Then it is `far` enough for Stirling's series, or else `near`, from where
    the recurrence leads to 2 + `offset` by multiplying with `factor`, or above 2.5 by dividing."""

    def __init__(self, x: Value) -> None:
        self.is_mirrored = x < -0.5
        size = where(self.is_mirrored, -x, ops.cast(x, "real"))
        self.is_far = size > 3.5
        self.far, near = where(self.is_far, size, 4), where(self.is_far, 2, size)
        whole = ops.minimum(ops.floor(near + 0.5), 3)
        self.offset, self.is_above = near - whole, whole > 2
        self.factor = where(whole < 1, near * (near + 1), where(whole < 2, near, where(self.is_above, near - 1, 1)))
        self.factor_slope = where(whole < 1, 2 * near + 1, ~ops.equal(whole, 2))
        self.negative = where(self.is_mirrored, x, -0.5)
        self.angle = math.pi * (self.negative - ops.floor(self.negative + 0.5))


def lgamma(x: Value) -> Value:
    """Beside its zeros below -2, the error is that of numbers near 1."""
    at = _GammaRanges(x)
    series = at.offset * _polynomial(at.offset, [term / (n + 1) for n, term in enumerate(_DIGAMMA_AT_TWO)])
    near = series + where(at.is_above, 1, -1) * ops.log(ops.absolute(at.factor))
    rest = _polynomial(1 / at.far / at.far, [number / (n * (n - 1)) for n, number in _BERNOULLI.items()]) / at.far
    far = (at.far - 0.5) * (ops.log(at.far) - 1) + (rest + (math.log(2 * math.pi) - 1) / 2)
    y = where(at.is_far, far, near)
    mirrored = math.log(math.pi) - ops.log(ops.absolute(at.negative * ops.sin(at.angle))) - y
    return where(isinf(x), math.inf, where(at.is_mirrored, mirrored, y))


def digamma(x: Value) -> Value:
    """Beside its zeros, the error is that of numbers near 1."""
    at = _GammaRanges(x)
    near = _polynomial(at.offset, _DIGAMMA_AT_TWO) + where(at.is_above, 1, -1) * at.factor_slope / at.factor
    inverse = 1 / at.far
    rest = _polynomial(inverse * inverse, [number / n for n, number in _BERNOULLI.items()])
    y = where(at.is_far, ops.log(at.far) - inverse * (0.5 + inverse * rest), near)
    mirrored = y - 1 / at.negative - math.pi * ops.cos(at.angle) / ops.sin(at.angle)
    return where(at.is_mirrored, where(ops.equal(at.angle, 0), math.nan, mirrored), y)


# The largest and the smallest.


def shared_maximum(a: Operand, b: Operand) -> Value:
    """A tie splits the gradient evenly."""
    y = ops.maximum(a, b)
    return with_slope_of(y, (y + ops.maximum(b, a)) * 0.5) if y.differentiable else y


def shared_minimum(a: Operand, b: Operand) -> Value:
    y = ops.minimum(a, b)
    return with_slope_of(y, (y + ops.minimum(b, a)) * 0.5) if y.differentiable else y


def _first_place(x: Value, extreme: Value, axis: int) -> Value:
    if not x.ndim:
        return ops.constant(x.trace, 0)
    axis %= x.ndim
    places = ops.reshape(ops.arange(x.trace, x.shape[axis]), (x.shape[axis], *[1] * (x.ndim - axis - 1)))
    return ops.min(where(ops.equal(x, extreme) | isnan(x), places, MAX_INTEGER), axis)


def argmax(x: Value, axis: int) -> Value:
    """The first of ties, or the first NaN. The axis goes."""
    return _first_place(x, ops.max(x, axis, keepdims=True), axis)


def argmin(x: Value, axis: int) -> Value:
    return _first_place(x, ops.min(x, axis, keepdims=True), axis)


def cummax(x: Value, axis: int) -> Value:
    """The last of ties gets the gradient. Each round doubles how far an element looks back."""
    size, reach = x.shape[axis] if x.ndim else 1, 1
    while reach < size:
        later = ops.maximum(ops.slice_axis(x, axis, 0, size - reach), ops.slice_axis(x, axis, reach, size))
        x, reach = ops.concatenate([ops.slice_axis(x, axis, 0, reach), later], axis), 2 * reach
    return x


# Other reductions, and draws.


def prod(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    own = ops.axes_of(x, axes)
    for axis in own:
        x = ops.slice_axis(ops.cumprod(x, axis), axis, x.shape[axis] - 1, x.shape[axis])
    return x if keepdims else ops.squeeze(x, own)


def logsumexp(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    largest = ops.stop_gradient(ops.max(x, axes, keepdims=True))
    shift = where(isinf(largest), 0, largest)
    y = ops.log(ops.sum(ops.exp(x - shift), axes, keepdims=True)) + shift
    return y if keepdims else ops.squeeze(y, axes)


def normal(trace: Trace, shape: Sequence[int]) -> Value:
    """Standard normal draws, by Box and Muller's method. The caller marks them with `ops.drawn`."""
    radius = ops.sqrt(-2 * ops.log(1 - ops.uniform(trace, shape)))
    return radius * ops.cos(2 * math.pi * ops.uniform(trace, shape))


_GAMMA_ATTEMPTS = 6


def log_gamma_draw(alpha: Value) -> Value:
    """The logarithms of gamma draws, by Marsaglia and Tsang's method for alpha + 1, brought down by a uniform draw. An
    attempt fails once in twenty times at most, and the last always counts. The caller marks them with `ops.drawn`."""
    trace, attempts = alpha.trace, (*alpha.shape, _GAMMA_ATTEMPTS)
    d = ops.expand_dims(alpha, -1) + 2 / 3
    z = normal(trace, attempts)
    log_v = 3 * ops.log(ops.maximum(1 + z / ops.sqrt(9 * d), 1e-10))
    is_taken = ops.log(1 - ops.uniform(trace, attempts)) < 0.5 * z * z + d * (log_v - expm1(log_v))
    first = argmax(is_taken | ops.equal(ops.arange(trace, _GAMMA_ATTEMPTS), _GAMMA_ATTEMPTS - 1), -1)
    taken = ops.take_along_axis(log_v + ops.log(d), ops.expand_dims(first, -1), -1)
    return ops.squeeze(taken, -1) + ops.log(1 - ops.uniform(trace, alpha.shape)) / alpha
