"""The formulas of `_trace/special.py` over their whole domains, against JAX in float64."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import floats, quick
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from manyfit import Stack
from manyfit._jax.rules import RULES
from manyfit._trace import special

SIZES = np.concatenate([np.geomspace(1e-18, 1e18, 73), np.linspace(0.01, 12, 150)]).astype(np.float32)
REALS = np.concatenate([-SIZES, floats(0), SIZES])
BELOW_ONE = np.concatenate([SIZES[SIZES < 1], 1 - np.geomspace(2**-24, 0.1, 20, dtype=np.float32)])
UNIT = np.concatenate([-BELOW_ONE, floats(0), BELOW_ONE])
ENDS = floats(-np.inf, -7.25, -2, -1, -0.0, 0, 1, 2, 89.25, np.inf, np.nan)
HALVES = np.arange(-4, 4.25, 0.25, dtype=np.float32)


def within(limit):
    return REALS[np.abs(REALS) < limit]


DOMAINS = {
    lax.log1p: np.concatenate([UNIT, SIZES]),
    lax.expm1: REALS[REALS < 88],
    lax.tan: within(13),
    lax.asin: UNIT,
    lax.acos: UNIT,
    lax.atan: REALS,
    lax.sinh: within(88),
    lax.cosh: within(88),
    lax.asinh: REALS,
    lax.acosh: 1 + SIZES[SIZES > 1e-7],
    lax.atanh: UNIT,
    lax.erfc: REALS[REALS < 9],
    lax.erf_inv: UNIT,
    lax.lgamma: np.concatenate([SIZES, -SIZES[(SIZES < 12) & (SIZES % 1 > 0)]]),
    lax.digamma: SIZES,  # below zero, JAX's own slope is wrong
    lax.ceil: np.append(HALVES, REALS),
    jnp.round: np.append(HALVES, REALS),
    lax.round: np.append(HALVES, floats(0.49999997, 8388609)),
    lax.sign: REALS,
}
PAIRS = {
    lax.atan2: (np.append(REALS, REALS), np.append(np.roll(REALS, 40), -np.roll(REALS, 170))),
    lax.rem: (np.append(HALVES, within(1e6)), np.resize(floats(0.1, -0.75, 3, -2.7), len(HALVES) + len(within(1e6)))),
}
CASES = {
    f"{function.__module__}.{function.__name__}": (function, operands)
    for function, operands in ({function: (x,) for function, x in DOMAINS.items()} | PAIRS).items()
}


def at_ends(operands):
    return [each.ravel() for each in np.meshgrid(*[ENDS] * len(operands))]


def values(params):
    return {name: CASES[name][0](*operands) for name, operands in params.items()}


def compute(params):
    """The values and the slopes, from a stack and from JAX."""
    stack = Stack.from_jax(
        jax.tree.map(lambda x: x[None], params),
        apply=lambda params, zeros: {name: y + zeros for name, y in values(params).items()},
    )
    ours = stack.forward(np.zeros((1, 1), np.float32))
    stack.backward(jax.tree.map(np.ones_like, ours))
    jax.config.update("jax_enable_x64", True)
    try:
        wide = jax.tree.map(lambda x: x.astype(np.float64), params)
        slopes = jax.grad(lambda params: sum(y.sum() for y in values(params).values()))
        theirs = jax.device_get(quick(lambda params: (values(params), slopes(params)))(wide))
    finally:
        jax.config.update("jax_enable_x64", False)
    return jax.tree.map(np.ravel, (ours, stack.gradients())), theirs


@cache
def results():
    return compute({name: operands for name, (_, operands) in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_is_good_to_a_few_roundings(name):
    (values, slopes), (exact_values, exact_slopes) = results()
    beside_zeros = 1e-6 if "gamma" in name else 1e-37
    np.testing.assert_allclose(values[name], exact_values[name], rtol=2e-6, atol=beside_zeros)
    np.testing.assert_allclose(slopes[name], exact_slopes[name], rtol=2e-5, atol=max(beside_zeros, 1e-30))


def test_has_the_right_infinities():
    params = {name: at_ends(operands) for name, (_, operands) in CASES.items()}
    (ours, _), (theirs, _) = compute(params)
    for name in CASES:
        with np.errstate(over="ignore"):
            rounded = theirs[name].astype(np.float32)
        np.testing.assert_allclose(ours[name], rounded, rtol=2e-6, atol=1e-7, err_msg=name)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (special.trunc, jnp.trunc),
        (special.isinf, jnp.isinf),
        (lambda x: special.remainder(x, 1.5) * special.remainder(5, x - 0.1), lambda x: x % 1.5 * (5 % (x - 0.1))),
        (lambda x: special.cummax(x * x * x - 9 * x, 1), lambda x: lax.cummax(x * x * x - 9 * x, 1)),
    ],
    ids=["trunc", "isinf", "remainder", "cummax"],
)
def test_those_that_only_pytorch_needs(monkeypatch, ours, theirs):
    """Each stands in for the rule of a primitive, with the value of its twin in JAX."""
    monkeypatch.setitem(RULES, "name", lambda equation, twin: ours(equation.trace.inputs[0]) * 1.0)
    x = HALVES[None] * 0.9

    def apply(scale, x):
        return checkpoint_name(theirs(x) * 1.0, "twin") * scale

    stack = Stack.from_jax(floats(1), apply=apply)
    np.testing.assert_allclose(stack.forward(x)[0], theirs(x), atol=1e-5)
    slopes = jax.grad(lambda x: apply(1, x).sum())(x)
    np.testing.assert_allclose(
        stack.input_gradient(np.ones((1, *x.shape), np.float32)).reshape(x.shape), slopes, atol=1e-4
    )
