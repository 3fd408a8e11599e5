"""Primitives that hold a jaxpr of their own: calls, custom derivatives and branches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax

from .._messages import InputError
from .._trace import ops, special
from .._trace.trace import Value
from .elementwise import each_element, select
from .keys import Keys
from .random import WHOLE_LAWS
from .rules import Equation, Item, rule

CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call", "call_hi_primitive")


def _log_add_exp(a: Value, b: Value) -> Value:
    """At a tie one is `a` and the other `b`, so that every derivative is right there too."""
    larger, smaller = ops.maximum(a, b), ops.minimum(b, a)
    gap = smaller - larger
    return larger + special.log1p(ops.exp(ops.where(special.isnan(gap), 0, gap)))


def _log_beta(a: Value, b: Value) -> Value:
    """Where one is large, two logarithms of gamma would cancel, so their difference comes from Stirling's series."""
    larger, smaller = ops.maximum(a, b), ops.minimum(b, a)
    is_far = larger > 10
    near, far = ops.where(is_far, 1, larger), ops.where(is_far, larger, 10)

    def rest(x: Value) -> Value:
        return (1 / 12 - 1 / (360 * x * x)) / x

    series = smaller * (1 - ops.log(far + smaller)) - (far - 0.5) * special.log1p(smaller / far)
    direct = special.lgamma(near) - special.lgamma(near + smaller)
    return special.lgamma(smaller) + ops.where(is_far, series + (rest(far) - rest(far + smaller)), direct)


def _log_sum_exp(equation: Equation, axes: Sequence[int], x: Value) -> Value:
    y = ops.reshape(special.logsumexp(x, axes), equation.shape)
    if list(axes) == [x.ndim - 1]:
        equation.walk.origins[y] = ("logsumexp", x)
    return y


def _softmax(function: Callable[[Value, int], Value], _: Equation, axes: Sequence[int], x: Value) -> Value | None:
    return function(x, axes[0]) if len(axes) == 1 else None


def _each(formula: Callable[..., Value]) -> Callable[..., Value]:
    return lambda equation, _, *operands: each_element(formula, operands, equation.shape)


class _Function(NamedTuple):
    """One of JAX's own that is imported whole. Its derivatives keep its name, so its primitives are compared too."""

    operands: int
    first: str
    last: str
    formula: Callable[..., Value | None]
    """Takes the equation, the axes of the first primitive and the operands."""


_FUNCTIONS = {
    "relu": _Function(1, "jit", "jit", _each(partial(ops.activation, name="relu"))),
    "selu": _Function(1, "jit", "mul", _each(partial(ops.activation, name="selu"))),
    "mish": _Function(1, "jit", "mul", _each(partial(ops.activation, name="mish"))),
    "signbit": _Function(1, "bitcast_convert_type", "convert_element_type", _each(special.signbit)),
    "logaddexp": _Function(2, "max", "select_n", _each(_log_add_exp)),
    "_betaln": _Function(2, "le", "jit", _each(_log_beta)),
    "_softmax": _Function(1, "reduce_max", "div", partial(_softmax, ops.softmax)),
    "log_softmax": _Function(1, "reduce_max", "sub", partial(_softmax, ops.log_softmax)),
    "_logsumexp_impl": _Function(1, "reduce_max", "add", _log_sum_exp),
}


def body_of(equation: Equation) -> Any:
    if composite := equation.parameters.get("_prim"):
        expand = jax.make_jaxpr(lambda *flat: composite.expand(*composite.in_tree.unflatten(flat)))
        return equation.once("body", lambda: expand(*equation.operand_types))
    return next(equation[name] for name in ("jaxpr", "call_jaxpr", "fun_jaxpr", "call") if name in equation.parameters)


def _library_function(body: Any) -> tuple[str, str]:
    """Its name and the module of JAX's that has it, or two empty strings if it is the user's."""
    source = getattr(getattr(body, "jaxpr", body).debug_info, "func_src_info", None) or ""
    name, _, place = source.replace("\\", "/").partition(" at ")
    module = place.partition("/jax/_src/")[2]
    return (name, module) if module else ("", "")


def _whole(equation: Equation, name: str, operands: Sequence[Item]) -> Value | None:
    function, steps = _FUNCTIONS[name], [Equation(equation.walk, each) for each in body_of(equation).eqns]
    if not steps or len(equation.original.outvars) > 1 or len(operands) != function.operands:
        return None
    names = [step.name for step in steps]
    if (names[0], names[-1]) != (function.first, function.last) or "transpose" in names:
        return None
    axes = tuple(map(int, steps[0].parameters.get("axes", ())))
    return function.formula(equation, axes, *operands) if all(isinstance(x, Value) for x in operands) else None


def _constant_draw(equation: Equation, operands: Sequence[Item]) -> list[Item] | None:
    """JAX's own numbers, if all that a function of jax.random is given is constant."""
    arrays = []
    for operand, aval in zip(operands, equation.operand_types, strict=True):
        if isinstance(operand, Keys) and operand.is_constant:
            arrays.append(operand.in_jax())
        elif isinstance(operand, Value) and (numbers := equation.walk.known(operand)) is not None:
            arrays.append(numbers.astype(aval.dtype))
        else:
            return None
    return [equation.walk.constant(array) for array in equation.in_jax(*arrays)]


@rule("jit", "eval_jaxpr", "remat2", "custom_vmap_call")
def _call(equation: Equation, *operands: Item) -> Item:
    body = body_of(equation)
    name, module = _library_function(body)
    if name in _FUNCTIONS and (y := _whole(equation, name, operands)):
        return y
    if module.startswith("random") and any(isinstance(each, Keys) for each in operands):
        if constants := _constant_draw(equation, operands):
            return constants
        if name in WHOLE_LAWS and not any(isinstance(each, InputError) for each in operands):
            return WHOLE_LAWS[name](equation, *operands)
        return equation.walk.run(body, operands, f"jax.random.{name.strip('_')}")
    return equation.walk.run(body, operands, name.strip("_"))


@rule(*CUSTOM_DERIVATIVES)
def _call_with_derivative(equation: Equation, *operands: Item) -> Item:
    body = body_of(equation)
    name, _ = _library_function(body)
    if name in _FUNCTIONS and (y := _whole(equation, name, operands)):
        return y
    results = equation.walk.run(body, operands, name.strip("_"))
    places = [place for place, x in enumerate(operands) if isinstance(x, Value) and x.differentiable]
    for place, y in enumerate(results):
        if places and isinstance(y, Value) and y.kind == "real" and not equation.walk.is_in_gradient:
            results[place] = _with_own_gradient(equation, operands, places, place, y)
    return results


def backward_of(equation: Equation, places: Sequence[int], which: int) -> Any:
    """The jaxpr from the gradient by one result and the operands, to the gradients by the operands at `places`."""

    def pull_back(cotangent: Any, *arrays: Any) -> Any:
        def result(*varied: Any) -> Any:
            changed = dict(zip(places, varied, strict=True))
            return equation.in_jax(*(changed.get(place, array) for place, array in enumerate(arrays)))[which]

        return jax.vjp(result, *(arrays[place] for place in places))[1](cotangent)

    types = [equation.original.outvars[which].aval, *equation.operand_types]
    return equation.once((which, *places), lambda: jax.make_jaxpr(pull_back)(*types))


def _with_own_gradient(
    equation: Equation, operands: Sequence[Item], places: Sequence[int], which: int, y: Value
) -> Item:
    """One result of a call, with what JAX's vjp of the call gives the operands at `places`."""
    backward = backward_of(equation, places, which)
    dy = ops.cotangent(y)
    equation.walk.is_in_gradient = True
    try:
        gradients = equation.walk.run(backward, [dy, *operands])
    finally:
        equation.walk.is_in_gradient = False
    refused = next((each for each in gradients if isinstance(each, InputError)), None)
    return refused or ops.with_gradient(dy, [(operands[n], dx) for n, dx in zip(places, gradients, strict=True)])


@rule("cond")
def _branch(equation: Equation, which: Item, *operands: Item) -> list[Item]:
    """All branches run. One that is not taken passes no gradient on, not even a NaN."""
    branches, walk = equation["branches"], equation.walk
    if isinstance(which, InputError):
        raise which
    if (number := walk.known.number(which)) is not None:
        return walk.run(branches[int(number)], operands)

    def guarded(x: Item, place: int) -> Item:
        is_open = isinstance(x, Value) and x.differentiable
        return ops.where(ops.equal(which, place), x, ops.stop_gradient(x)) if is_open else x

    def choose(*cases: Item) -> Item:
        if all(isinstance(case, Value) for case in cases):
            return select(equation, which, *cases)
        refused = (case for case in cases if isinstance(case, InputError))
        return cases[0] and next(refused, equation.unknown("between random keys"))

    results = [walk.run(branch, [guarded(x, place) for x in operands]) for place, branch in enumerate(branches)]
    return list(map(choose, *results))
