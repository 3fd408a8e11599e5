"""Each of JAX's primitives that can be imported, in value and gradient, at kinks and ties too."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from against_jax import assert_close, floats, normal, values_and_gradients
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import primitives

from manyfit._jax import operations

KINKS = floats(-7, -3, -2.5, -1, -0.5, 0, 0.3, 0.5, 1, 1.5, 3, 6)
TIED = floats(-7, 3, -2.5, 2, 0.5, 0, 0.3, -2, 1, 4, -3, 6)
UNIT = floats(-0.99, -0.5, -1e-3, 0, 0.2, 0.9)
POSITIVE = floats(1e-3, 0.4, 1, 1.7, 3.2, 40)
ODD = floats(-np.inf, -1, 0, 2, np.inf, np.nan)
TIES = floats([1, 3, 3, 0], [2, 2, 2, 2], [0, -1, 0, -1])
A, B, CUBE = normal(3, 4), normal(4, 5), normal(3, 4, 5)
WHOLE = np.array([-7, -4, -1, 0, 3, 8])
PLACES, WILD = np.array([2, 0, 2]), np.array([-1, 7, 1])


def of_each(functions, *operands):
    return {function.__name__: (function, *operands) for function in functions}


@jax.custom_vjp
def clip_gradient(x, limit):
    return x


clip_gradient.defvjp(lambda x, limit: (x, limit), lambda limit, dy: (jnp.clip(dy, -limit, limit), None))


@jax.custom_jvp
def spike(x):
    return (x > 0).astype(x.dtype)


spike.defjvp(lambda xs, ts: (spike(*xs), ts[0] / (1 + xs[0] ** 2)))


@jax.custom_vjp
def swapped(a, b):
    return a * b, a + b


swapped.defvjp(lambda a, b: (swapped(a, b), a), lambda a, dys: (dys[1] * a, 3 * dys[0]))


@jax.custom_batching.custom_vmap
def doubled(x):
    return 2 * x


doubled.def_vmap(lambda size, batched, x: (2 * x, *batched))


def silu(x):
    """It only has the name of one of JAX's."""
    return x * jnp.cos(x)


def bound_by_name(a, b):
    """Primitives that only JAX's own functions use."""
    called = primitives.closed_call_p.bind(a, call_jaxpr=jax.make_jaxpr(jnp.sin)(a))
    placed = lax.with_sharding_constraint(a, jax.sharding.make_single_device_sharding(jax.devices()[0]))
    return called, placed, primitives.lt_to_p.bind(a, b), primitives.le_to_p.bind(a, b)


def branches(x, which):
    return lax.switch(which, [jnp.sin, jnp.log, jnp.square], x)


def recurrence(xs, w, reverse):
    return lax.scan(lambda h, x: (jnp.tanh(h * w + x.sum(0)), h * x), w, xs, reverse=reverse)


ELEMENTWISE = {
    **of_each([jnp.abs, jnp.negative, jnp.sign, jnp.floor, jnp.ceil, jnp.round, jnp.trunc, jnp.square], KINKS),
    **of_each([jnp.sin, jnp.cos, jnp.tan, jnp.arctan, jnp.sinh, jnp.cosh, jnp.tanh, jnp.arcsinh, jnp.sinc], KINKS),
    **of_each([jnp.exp, jnp.exp2, jnp.expm1, lax.erf, lax.erfc, lax.logistic], KINKS),
    **of_each([jnp.arcsin, jnp.arccos, jnp.arctanh, lax.erf_inv, jnp.log1p], UNIT),
    **of_each([jnp.log, jnp.log2, jnp.log10, jnp.sqrt, lax.rsqrt, lax.lgamma, lax.digamma], POSITIVE),
    **of_each([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.minimum, jnp.logaddexp, jnp.hypot], KINKS, TIED),
    **of_each([lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, jnp.copysign], KINKS, TIED),
    **of_each([jnp.divide, jnp.fmod, jnp.remainder, jnp.floor_divide, jnp.arctan2], KINKS, TIED + 0.25),
    **of_each([jnp.isfinite, jnp.isnan, jnp.isinf, jnp.nan_to_num], ODD),
    "acosh": (jnp.arccosh, POSITIVE + 1.1),
    "cbrt": (jnp.cbrt, KINKS + 0.1),
    "nextafter": (lambda *xs: (lax.nextafter(*lax.stop_gradient(xs)) - xs[0]) * 2**24, KINKS, TIED),
    "round away": (lax.round, KINKS),
    "power": (jnp.power, floats(0, 0, 2, 0.5, 3), floats(2, 1, -1.5, 0, 3)),
    "whole powers": (lambda x: [x**n for n in (-3, -1, 0, 1, 2, 5)], POSITIVE[1:-1] - 2),
    "polynomial": (jnp.polyval, UNIT, KINKS / 4),
    "clip": (lambda x: jnp.clip(x, -1, 1), KINKS),
    "clamp": (lax.clamp, np.full(12, -1, np.float32), KINKS, np.abs(TIED)),
    "logic": (lambda a, b: [(a > 0) & (b > 0), (a > 0) | (b > 0), (a > 0) ^ (b > 0), ~(a > 0)], KINKS, TIED),
    "integers": (lambda n: [n // 3, n % 3, n % -3, lax.div(n, 2), lax.rem(n, 3), abs(n), n**2, jnp.sign(n)], WHOLE),
    "casts": (lambda x: [x.astype(int), x.astype(bool), (x > 0) * x], KINKS),
    "select": (lambda n, a, b: lax.select_n(n % 3, a, b, a * b), WHOLE, UNIT, POSITIVE),
    "stop_gradient": (lambda x: x + lax.stop_gradient(jnp.round(x) - x) * x, KINKS),
}

NETWORKS = {
    **{
        name: (getattr(jax.nn, name), KINKS)
        for name in (
            *("relu", "relu6", "leaky_relu", "elu", "celu", "selu", "gelu", "silu", "mish", "softplus", "log_sigmoid"),
            *("soft_sign", "hard_tanh", "hard_sigmoid", "hard_silu", "squareplus", "glu", "standardize"),
        )
    },
    **of_each([jax.nn.softmax, jax.nn.log_softmax, jax.nn.logsumexp], TIES),
    "exact gelu": (partial(jax.nn.gelu, approximate=False), KINKS),
    "a namesake": (jax.jit(silu), KINKS),
    "softmax of two axes": (partial(jax.nn.softmax, axis=(0, 2)), CUBE),
    "masked softmax": (lambda x: jax.nn.softmax(x, where=x > -1), A),
    "softmax under vmap": (jax.vmap(jax.nn.log_softmax, 1), CUBE),
    "one_hot": (lambda y, x: jax.nn.one_hot(y, 4) * x, WILD, A),
    "integer labels": (optax.softmax_cross_entropy_with_integer_labels, A, PLACES),
    "picked": (lambda x, y: jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1).mean(), A, PLACES),
    "binary": (optax.sigmoid_binary_cross_entropy, KINKS, np.abs(TIED) / 7),
    "huber": (optax.huber_loss, KINKS, TIED),
    "cosine": (optax.cosine_distance, A, TIES),
    "xlogy": (jax.scipy.special.xlogy, POSITIVE, POSITIVE[::-1]),
    "normal": (lambda x: [jax.scipy.stats.norm.logpdf(x, 1, 2), jax.scipy.stats.norm.cdf(x)], KINKS),
    **of_each([jax.scipy.special.logit, jax.scipy.special.entr], floats(0.01, 0.5, 0.8)),
    "betaln": (jax.scipy.special.betaln, POSITIVE, POSITIVE[::-1]),
    "attention": (lambda x: jax.nn.dot_product_attention(x, x, x, is_causal=True), CUBE),
}

AXES = {
    **of_each([jnp.sum, jnp.mean, jnp.var, jnp.std, jnp.prod, jnp.max, jnp.min, jnp.any, jnp.all], TIES),
    **{
        f"{function.__name__} of {axis}": (partial(function, axis=axis), TIES)
        for function in (jnp.prod, jnp.max, jnp.argmax, jnp.argmin, jnp.sort, jnp.argsort, jnp.cumsum, jnp.cumprod)
        for axis in (0, 1)
    },
    "running": (lambda x: [f(x, 1) for f in (lax.cummax, lax.cummin, lax.cumlogsumexp)], TIES),
    "backwards": (lambda x: [f(x, 1, reverse=True) for f in (lax.cumsum, lax.cumprod, lax.cummax)], TIES),
    "named": (
        jax.vmap(
            lambda x: [x - lax.pmean(x, "n"), *(f(lax.stop_gradient(x), "n") for f in (lax.pmax, lax.pmin))],
            axis_name="n",
        ),
        A,
    ),
    "two keys": (lambda a, b: lax.sort((a, b, a * b), num_keys=2), TIES, A),
    "top_k": (lambda x: lax.top_k(x, 2), TIES),
    "median": (partial(jnp.median, axis=1), A),
    "norm": (lambda x: [jnp.linalg.norm(x), jnp.linalg.norm(x, 1, axis=0)], A),
    "reshape": (lambda x: [x.reshape(6, 10)[1], x.T, lax.reshape(x, (60,), (1, 0, 2)), x[:1].squeeze(0)], CUBE),
    "transposed": (lambda x: [(x.T + x.T[0]).sum(1), x.transpose(1, 2, 0).max((0, 2)), x.T * x.T], CUBE),
    "broadcast": (lambda x: jnp.broadcast_to(x[:, None], (2, 3, 5, 4)).swapaxes(0, 3) * 2, A),
    "join": (lambda x: [jnp.concatenate([x, x[:, :0], 2 * x], 1), jnp.stack([x, -x], 1), jnp.tile(x, (2, 3))], A),
    "cut": (lambda x: [*jnp.split(x, [1, 1, 3], 1), *jnp.unstack(x), x[1:, ::2], x[::-1, ::-2]], A),
    "pad": (lambda x, v: [lax.pad(x, v, [(1, -1, 0), (-1, 2, 2)]), jnp.pad(x, 2, "reflect")], A, floats(2)[0]),
    "roll": (lambda x: [jnp.roll(x, 1, 1), jnp.repeat(x, 2, 0), jnp.diff(x), jnp.tril(x), jnp.trace(x)], A),
    "made": (lambda x: [x * jnp.arange(4), jnp.eye(3) @ x, jnp.linspace(0, x[0], 3), lax.empty((0,), float)], A),
    "empty": (lambda x: [x[:0].sum(), x[:, :0] @ x[:0], jnp.empty(4).at[:].set(x[0])], A),
    "unchanged": (lambda x: checkpoint_name(lax.optimization_barrier(jax.device_put(jnp.copy(x))), "x"), A),
    **{
        formula: (partial(jnp.einsum, formula), *(normal(*map(" abcde".index, term)) for term in terms))
        for formula in (
            *("bc,cd->bd", "bc,dc->db", "c,cd->d", "bc,c->b", "c,c->", "b,cd->cbd", "bc,bd->bcd", "bc,bc->b"),
            *("bcd,de->bce", "bcd,bde->bce", "bcd,cde->be", "bcde,bec->bd", "bcd,bde,ae->ac", "cc->c", "cb,cde->bde"),
        )
        for terms in [formula.partition("->")[0].split(",")]
    },
    "weights on the left": (lambda w, x: jax.vmap(lambda row: jnp.tanh(w @ row + w[:, 0]))(jnp.sin(x)), A, B.T),
}

INDICES = {
    "rows": (lambda x, i: [x[i], x[:, i], x[i, i], x[i[:, None], i], x[i, :, i], x[i[0]], x[1, i, 1:3]], CUBE, PLACES),
    "labels": (lambda x, i: [x[jnp.arange(3), i], x[np.arange(3), i], x[np.arange(2), i[1:]]], A, PLACES),
    "constant": (lambda x: [x[np.array([2, -1, 0])], x[jnp.array([1, 1])], x[:, np.arange(4)], x[np.array([1])]], A),
    "along": (lambda x, i: jnp.take_along_axis(x, i[:, None, None], 1), CUBE, PLACES),
    "out of range": (lambda x, i: [x[i], jnp.take(x, i, 0, mode="clip"), jnp.take(x, i, 1, fill_value=5)], A, WILD),
    "nan": (lambda x, i: [jnp.take(x, i, 0), jnp.take(x, i, 1, mode="wrap")], A, WILD),
    "under vmap": (jax.vmap(lambda x, i: [x[i], lax.dynamic_slice(x, (i, i), (2, 2))]), CUBE, WILD),
    "window": (lambda x, i: [lax.dynamic_slice(x, (n, 1), (2, 3)) for n in (*i, 9)], B, WILD),
    "new window": (lambda x, v, i: [lax.dynamic_update_slice(x, v, (n, i[2])) for n in (i[1], 0)], B, A, WILD),
    "new block": (lambda x, v: [lax.dynamic_update_slice(x, v, (1, 0)), x.at[1:, :4].max(v), x.at[0].set(1)], B, A),
    **{
        f"{method} at {places}": (
            lambda x, v, i, method=method: [
                getattr(x.at[i], method)(v),
                getattr(x.at[jnp.arange(3), i], method)(v[:, 0]),
                getattr(x.at[:, i], method)(v[:, 1:]),
            ],
            *(TIES, TIES[::-1], places),
        )
        for method in ("set", "add", "subtract", "max", "min")
        for places in (PLACES, WILD)
    },
    "multiply": (lambda x, v, i: x.at[i].multiply(v, unique_indices=True), A, TIES, np.array([2, 0, 1])),
    "strided": (lambda x: x.at[:, ::2].set(jnp.sin(x[:, 1::2])), A),
    "two indices": (lambda x, i: [x.at[i, i].add(x[0, :3]), x.at[i[:, None], i].set(7.0)], A, PLACES),
    "segments": (
        lambda x, i: [jax.ops.segment_sum(x, i, 2), jax.ops.segment_max(x, i, 3), jnp.bincount(i, length=4)],
        A,
        PLACES,
    ),
    "interpolation": (lambda x, y: jnp.interp(x, jnp.linspace(-1, 1, 6), y), KINKS / 4, UNIT),
    "search": (lambda x: [jnp.searchsorted(KINKS, x, side) for side in ("left", "right")], TIED),
}

IMAGES, KERNELS, VOLUME = normal(2, 4, 7, 6), normal(6, 4, 3, 2), normal(2, 2, 4, 5, 3)
UNEVEN = [(2, -1), (0, 3)]
conv = lax.conv_general_dilated


def with_gradients(function):
    """They are then imported from JAX's own formulas, and differentiated again."""
    return lambda *xs: [function(*xs), jax.grad(lambda xs: jnp.sin(function(*xs)).sum())(xs)]


def pool(start, combine, **dilations):
    return lambda x: lax.reduce_window(x, start, combine, (1, 1, 3, 2), (1, 1, 2, 1), "SAME", **dilations)


def larger_of_pairs(a, b):
    return jnp.maximum(a[0], b[0]), a[1] * b[1]


CONVOLUTIONS = {
    "plain": (lambda x, k: conv(x, k, (1, 1), "SAME"), IMAGES, KERNELS),
    "uneven": (lambda x, k: conv(x, k, (2, 3), UNEVEN, rhs_dilation=(1, 2)), IMAGES, KERNELS),
    "spaced": (lambda x, k: conv(x, k, (2, 1), UNEVEN, (3, 2), (2, 1)), IMAGES, KERNELS),
    "groups": (lambda x, k: conv(x, k[:, :2], (1, 2), UNEVEN, (2, 1), feature_group_count=2), IMAGES, KERNELS),
    "batch groups": (lambda x, k: conv(x, k, (1, 2), "VALID", batch_group_count=2), IMAGES, KERNELS),
    "any order": (
        lambda x, k: conv(x.T, k.T, (2, 1), UNEVEN, dimension_numbers=("HWCN", "HWIO", "WNHC")),
        *(IMAGES, KERNELS),
    ),
    "transposed": (lambda x, k: lax.conv_transpose(x, k, (2,), "SAME", transpose_kernel=True), CUBE, normal(3, 2, 5)),
    "three axes": (lambda x, k: conv(x, k, (2, 1, 1), "SAME"), VOLUME, normal(3, 2, 3, 2, 2)),
    "no axes": (lambda x, k: conv(x, k, (), "VALID"), A, B.T),
    "kernel for each": (jax.vmap(lambda x, k: conv(x[None], k[None], (1, 2), "SAME")), IMAGES, KERNELS[:2]),
    "repeated kernel": (lambda x, k: conv(x / 8, k[0] + 0 * k, (1, 1), "VALID") / 8, IMAGES, KERNELS),
}

WINDOWS = {
    **{name: (with_gradients(function), x / 3, k) for name, (function, x, k) in CONVOLUTIONS.items()},
    "convolve": (lambda a, b: [jnp.convolve(a, b), jnp.correlate(b, a, "same")], KINKS, UNIT),
    "patches": (lambda x: lax.conv_general_dilated_patches(x, (2, 3), (2, 1), "SAME"), IMAGES),
    "ties": (lambda x: [pool(-np.inf, lax.max)(x), pool(np.inf, lax.min)(x)], np.round(IMAGES)),
    "largest": (with_gradients(pool(-np.inf, lax.max)), IMAGES),
    "smallest forwards": (lambda x: jax.jvp(pool(np.inf, lax.min), (x,), (jnp.sin(x),)), IMAGES),
    "sums": (with_gradients(pool(0.0, lax.add, window_dilation=(1, 1, 2, 1))), IMAGES),
    "spaced sums": (lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), UNEVEN, (2, 3)), B),
    "integers": (lambda n: lax.reduce_window(n, -(2**31), lax.max, (2,), (1,), "SAME"), WHOLE),
    "dilated": (lambda x: pool(-np.inf, lax.max, window_dilation=(1, 1, 1, 2))(lax.stop_gradient(x)), IMAGES),
    "any function": (lambda x: pool((-9.0, 1.0), larger_of_pairs)(lax.stop_gradient((x, x + 1))), IMAGES),
    **{
        method: (partial(jax.image.resize, shape=(6, 3, 7), method=method), CUBE)
        for method in ("nearest", "linear", "cubic", "lanczos3")
    },
}

CALLS = {
    "jit": (jax.jit(lambda x: jax.checkpoint(jnp.sin)(x) * KINKS), TIED),
    "custom vmap": (lambda x: x * doubled(lax.stop_gradient(x)), TIED),
    "custom_vjp": (lambda x: clip_gradient(x, 1.5) * x, KINKS),
    "custom_jvp": (lambda x: spike(x) * x, KINKS),
    "two results": (swapped, KINKS, TIED),
    "custom under grad": (jax.grad(lambda x: (spike(x) * jax.nn.relu(x) * clip_gradient(x, 1.0)).sum()), KINKS),
    "derivatives": (lambda x: [d(lambda x: jnp.tanh(A @ x).prod())(x) for d in (jax.jacfwd, jax.hessian)], B[:, 0]),
    "of activations": (
        lambda x: [jax.vmap(jax.grad(f))(x) for f in (jax.nn.silu, jax.nn.softplus, jax.nn.selu, jax.nn.mish)],
        KINKS,
    ),
    "of softmax": (lambda x: [jax.jacrev(f)(x) for f in (jax.nn.softmax, jax.nn.log_softmax, jax.nn.logsumexp)], UNIT),
    "cond": (lambda x: lax.cond(x.sum() > 0, jnp.sqrt, jnp.sin, x), KINKS),
    "switch": (lambda x, n: [branches(x, n[0]), branches(x, n[1]), branches(x, 0)], KINKS, PLACES),
    "scan": (lambda xs, w: [recurrence(xs, w, False), recurrence(xs.swapaxes(0, 1), w, True)], CUBE, B[0]),
    "fori_loop": (lambda x: lax.fori_loop(0, 3, lambda n, x: x.at[n].mul(x[n - 1], unique_indices=True), x), A),
    "map": (lambda x: lax.map(jnp.cumsum, x), A),
}

RECENT = {
    "fma": (lambda a, b: (lax.fma(a, b, a), lax.fmuladd(a, b, b)), KINKS, TIED),
    "sinpi": (lambda x: lax.sinpi(x), KINKS),
    "by name": (bound_by_name, KINKS, TIED),
}
"""An older JAX cannot run these itself."""
IS_RECENT = hasattr(lax, "fma")

GROUPS = {"elementwise": ELEMENTWISE, "networks": NETWORKS, "axes": AXES, "indices": INDICES, "calls": CALLS}
GROUPS |= {"windows": WINDOWS, "recent": RECENT if IS_RECENT else {}}


@cache
def results_of(group):
    return values_and_gradients(GROUPS[group])


@pytest.mark.parametrize(("group", "name"), [(group, name) for group, cases in GROUPS.items() for name in cases])
def test_value_and_gradient_are_jaxs(group, name):
    assert_close(*results_of(group)[name])


def primitives_in(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from primitives_in(inner)


@pytest.mark.skipif(not IS_RECENT, reason="this JAX lacks some of the primitives")
def test_each_operation_of_the_table_has_a_case():
    """Those of random keys are in draws_test.py."""
    cases = [case for cases in GROUPS.values() for case in cases.values()]
    used = {name for function, *operands in cases for name in primitives_in(jax.make_jaxpr(function)(*operands).jaxpr)}
    assert [name for name in operations() if name not in used and not name.startswith("random_")] == []
