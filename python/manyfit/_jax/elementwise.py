"""Primitives that treat each element alone, with JAX's slopes at kinks."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import jax.numpy as jnp

from .._trace import ops, special
from .._trace.ops import where
from .._trace.trace import Value
from .known import under_views
from .layout import inverse, permute, unbroadcast
from .rules import RULES, Equation, Rule, rule


def is_weight(x: Value) -> bool:
    """Whether it is a variable or a constant, and so has no rows."""
    return not x.varies or under_views(x).op == "variable"


def each_element(formula: Callable[..., Value], operands: Sequence[Value], shape: Sequence[int]) -> Value:
    """Leaves broadcasts and transpositions for afterwards. Under `vmap`, JAX has the rows last after `W @ x`, and this
    keeps the bias and the activation beside the product, where the engines look for them."""
    bare = [unbroadcast(x) for x in operands]
    bare = [x if x.size > 1 else ops.reshape(x, ()) for x in bare]
    order = next((x.attribute for x in bare if x.op == "transpose" and not is_weight(x)), None)
    if order is None:
        y = formula(*bare)
    else:
        y = formula(*(permute(x, inverse(order)) if x.ndim else x for x in bare))
        y = ops.transpose(y, order) if y.ndim else y
    return ops.reshape(y, shape) if y.size == math.prod(shape) else ops.broadcast_to(y, shape)


def _elementwise(*names: str) -> Callable[[Rule], Rule]:
    def register(formula: Rule) -> Rule:
        rule(*names)(lambda equation, *operands: each_element(partial(formula, equation), operands, equation.shape))
        return formula

    return register


def _absolute(x: Value) -> Value:
    """Its slope at zero is one."""
    return special.with_slope_of(ops.absolute(x), where(x < 0, -x, x))


def _clamp(low: Value, x: Value, high: Value) -> Value:
    """Nothing has a slope where x lies on a bound."""
    chosen = where(high < x, high, 0) + where((x < low) & (low < high), low, 0) + where((low < x) & (x < high), x, 0)
    return special.with_slope_of(ops.minimum(ops.maximum(x, low), high), chosen)


def _cube_root(x: Value) -> Value:
    return ops.power(_absolute(x), 1 / 3) * where(x < 0, -1, 1)


def _sine_of_half_turns(x: Value) -> Value:
    """sin(pi x), which is exactly zero at whole numbers."""
    whole = ops.floor(x + 0.5)
    return ops.sin(math.pi * (x - whole)) * (1 - 2 * (whole - 2 * ops.floor(whole / 2)))


def _next_after(x: Value, goal: Value) -> Value:
    """A little over half a unit in the last place rounds to the neighbour. The engines have no subnormal numbers."""
    nudge = ops.maximum(ops.absolute(x) * (2**-24 + 2**-47), 2**-126)
    return where(ops.equal(x, goal) | special.isinf(x), x, x + where(x < goal, nudge, -nudge))


def _negative(x: Value) -> Value:
    return x.operands[0] if is_negation(x) else -x


def is_negation(x: Value) -> bool:
    return x.op == "multiply" and ops.number_in(x.operands[1]) == -1 and x.operands[0].shape == x.shape


_FORMULAS: dict[str, Callable[..., Value]] = {
    "abs": _absolute,
    "acos": special.acos,
    "acosh": special.acosh,
    "add": ops.add,
    "add_any": ops.add,
    "asin": special.asin,
    "asinh": special.asinh,
    "atan": special.atan,
    "atan2": special.atan2,
    "atanh": special.atanh,
    "cbrt": _cube_root,
    "ceil": special.ceil,
    "clamp": _clamp,
    "cos": ops.cos,
    "cosh": special.cosh,
    "digamma": special.digamma,
    "eq": ops.equal,
    "erf": ops.erf,
    "erf_inv": special.erfinv,
    "exp": ops.exp,
    "exp2": lambda x: ops.exp(x * math.log(2)),
    "expm1": special.expm1,
    "floor": ops.floor,
    "fma": lambda a, b, c: a * b + c,
    "fmuladd": lambda a, b, c: a * b + c,
    "ge": lambda a, b: a >= b,
    "gt": lambda a, b: a > b,
    "is_finite": lambda x: ops.absolute(x) < math.inf,
    "le": ops.less_equal,
    "le_to": lambda a, b: (a <= b) | special.isnan(b),
    "lgamma": special.lgamma,
    "log": ops.log,
    "log1p": special.log1p,
    "log2": lambda x: ops.log(x) / math.log(2),
    "logistic": lambda x: ops.activation(x, "sigmoid"),
    "lt": ops.less,
    "lt_to": lambda a, b: ~((b <= a) | special.isnan(a)),
    "max": special.shared_maximum,
    "min": special.shared_minimum,
    "ne": lambda a, b: ~ops.equal(a, b),
    "neg": _negative,
    "nextafter": _next_after,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "polynomial": lambda x, *terms: reduce(lambda total, term: total * x + term, reversed(terms)),
    "pow": ops.power,
    "rem": special.fmod,
    "rsqrt": lambda x: 1 / ops.sqrt(x),
    "sign": special.sign,
    "sin": ops.sin,
    "sinh": special.sinh,
    "sinpi": _sine_of_half_turns,
    "sqrt": ops.sqrt,
    "square": lambda x: x * x,
    "stop_gradient": ops.stop_gradient,
    "tan": special.tan,
    "tanh": lambda x: ops.activation(x, "tanh"),
}
RULES.update(dict.fromkeys(_FORMULAS, lambda equation, *xs: each_element(_FORMULAS[equation.name], xs, equation.shape)))


@_elementwise("convert_element_type")
def _convert(equation: Equation, x: Value) -> Value:
    if equation.kind == "real" and equation.dtype not in (jnp.float32, jnp.float64):
        raise equation.refusal(
            f"A conversion to {equation.dtype} cannot be imported: the engines compute in float32.", "Use float32."
        )
    return ops.cast(x, equation.kind)


@_elementwise("and", "or", "xor", "not")
def _logic(equation: Equation, a: Value, *others: Value) -> Value:
    if equation.kind != "boolean":
        raise equation.unknown("on the bits of integers")
    if not others:
        return ~a
    return {"and": ops.logical_and, "or": ops.logical_or, "xor": _FORMULAS["ne"]}[equation.name](a, *others)


@_elementwise("round")
def _round(equation: Equation, x: Value) -> Value:
    if equation["rounding_method"] == 1:
        return special.round_half_even(x)
    whole = special.trunc(x)
    return whole + where(ops.absolute(x - whole) >= 0.5, special.sign(x), 0)


def _whole_power(x: Value, exponent: int) -> Value:
    if exponent <= 1:
        return x if exponent else ops.constant(x.trace, 1, x.kind)
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


@_elementwise("integer_pow")
def _integer_power(equation: Equation, x: Value) -> Value:
    exponent = int(equation["y"])
    return _whole_power(x, exponent) if exponent >= 0 else _whole_power(1 / x, -exponent)


@_elementwise("select_n")
def select(equation: Equation, which: Value, *cases: Value) -> Value:
    if (number := equation.walk.known.number(which)) is not None:
        return cases[int(number)]
    if which.kind != "boolean":
        return reduce(
            lambda rest, place: where(ops.equal(which, place), cases[place], rest), range(len(cases)), cases[0]
        )
    return cases[0] if _wraps_nothing(equation, which, *cases) else where(which, cases[1], cases[0])


def _wraps_nothing(equation: Equation, test: Value, index: Value, wrapped: Value) -> bool:
    """Whether this is `where(index < 0, index + size, index)` for an index that is never negative."""
    if not (test.op == "less" and wrapped.op == "add" and test.operands[0] is wrapped.operands[0] is index):
        return False
    numbers = equation.walk.known(index)
    is_natural = ops.is_natural_data(index) if numbers is None else bool(numbers.min() >= 0)
    return is_natural and ops.number_in(test.operands[1]) == 0


# These rules recognise what the engines have a kernel for, which JAX has taken apart.


@_elementwise("erfc")
def _erfc(equation: Equation, x: Value) -> Value:
    y = special.erfc(x)
    equation.walk.origins[y] = ("erfc", x)
    return y


def _unscaled(x: Value, factor: float) -> Value | None:
    """What gives x when it is multiplied by this number."""
    for a, b in (x.operands, x.operands[::-1]) if x.op == "multiply" else ():
        if math.isclose(ops.number_in(b) or 0, factor, rel_tol=1e-7):
            return a
    return None


@_elementwise("mul")
def _multiply(equation: Equation, a: Value, b: Value) -> Value:
    if b.op == "activation" and b.attribute == "sigmoid" and b.operands[0] is a:
        return ops.activation(a, "silu")
    origin, argument = equation.walk.origins.get(b, ("", b))
    if origin == "erfc" and (x := _unscaled(a, 0.5)) and (negated := _unscaled(argument, math.sqrt(0.5))):
        return ops.activation(x, "gelu") if _unscaled(negated, -1) is x else a * b
    return a * b


@_elementwise("sub")
def _subtract(equation: Equation, a: Value, b: Value) -> Value:
    origin, logits = equation.walk.origins.get(a, ("", a))
    picked = under_views(b)
    if origin == "logsumexp" and picked.op == "gather" and picked.operands[0] is logits:
        labels, is_last = picked.operands[1], picked.attribute == logits.ndim - 1
        if is_last and b.op == "reshape" and b.operands[0] is picked and labels.shape == (*a.shape, 1) == (*b.shape, 1):
            return ops.cross_entropy(logits, ops.squeeze(labels, -1))
    return a - b


@_elementwise("div")
def _divide(equation: Equation, a: Value, b: Value) -> Value:
    if equation.kind == "integer":
        return ops.cast(a / b, "integer")
    total = a.operands[0] if a.op == "reshape" else a
    if total.op == "sum" and equation.walk.known.number(b) == total.operands[0].size // total.size:
        (terms,), axes = total.operands, total.attribute
        if is_negation(inner := terms.operands[0] if terms.op == "reshape" else terms):
            return -ops.reshape(ops.mean(ops.reshape(inner.operands[0], terms.shape), axes), a.shape)
        return ops.reshape(ops.mean(terms, axes), a.shape)
    return a / b
