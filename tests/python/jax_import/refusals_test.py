"""What cannot be imported is refused with its name, the user's line and a way out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import normal
from jax import lax, random

from manyfit import InputError, Stack

W, X = normal(2, 3), normal(8, 3)


def fit(loss, buffers=None):
    return Stack.from_jax(W, apply=None, buffers=buffers).fit(loss, X, steps=1, batch_size=8, quiet=True)


@jax.jit
def inverse(x):
    return jnp.linalg.cholesky(x.T @ x)


CODE = {
    "Python branch.*jnp.where": lambda w, x, key: w.sum() if x.sum() > 0 else 0,
    r"Python number.*\.item\(\).*dict": lambda w, x, key: w * x.sum().item(),
    r"Python number.*float\(\)": lambda w, x, key: w * float(x.sum()),
    "NumPy.*jax.numpy": lambda w, x, key: np.sin(w),
    "Python integer": lambda w, x, key: [w, w][x.argmax()],
    "boolean mask.*jnp.where": lambda w, x, key: (w * x)[x > 0],
    "operation fft.*pass it as data": lambda w, x, key: jnp.abs(jnp.fft.fft(w)),
    "while loop.*scan": lambda w, x, key: w * lax.while_loop(lambda n: n < 9, jnp.exp, x[0, 0]),
    "1,000,000 turns.*room for about 199,9.. turns.*vmap": lambda w, x, key: lax.fori_loop(
        0, 10**6, lambda _, w: jnp.sin(w), w
    ),
    "pure_callback calls Python": lambda w, x, key: w * jax.pure_callback(np.sin, x, x),
    "calls Python.*dict": lambda w, x, key: jax.debug.print("{}", w) or w,
    "bfloat16.*float32": lambda w, x, key: w.astype(jnp.bfloat16),
    "xor on the bits of integers": lambda w, x, key: w * (x.astype(int) ^ 5),
    "bitcast_convert_type .on the bits of a real number": lambda w, x, key: w * lax.bitcast_convert_type(x, jnp.int32),
    "jax.random.gamma.*depends on the data or the weights": lambda w, x, key: random.gamma(key, w * w),
    "jax.random.beta.*depends on the data": lambda w, x, key: w * random.beta(key, x * x, 1),
    "negative parameter": lambda w, x, key: w * random.gamma(key, -0.1),
    "jax.random.poisson": lambda w, x, key: w * random.poisson(key, 2.0),
    "Raw random bits": lambda w, x, key: w * random.bits(key),
    "key that depends on the data": lambda w, x, key: w * random.normal(random.fold_in(key, x.argmax())),
    "randint with bounds that depend": lambda w, x, key: w * random.randint(key, (), 0, x.argmax()),
    "randint.*beyond": lambda w, x, key: w * random.randint(key, (), 0, 2**30),
}


@pytest.mark.parametrize("message", CODE)
def test_code_is_refused_at_its_line(message):
    with pytest.raises(InputError, match=f"(?s){message}") as caught:
        fit(lambda w, x, key: jnp.sum(CODE[message](w, x, key)))
    assert f'File "{__file__}", line {CODE[message].__code__.co_firstlineno}\n' in str(caught.value)


def test_the_line_is_inside_the_users_jitted_function():
    with pytest.raises(InputError, match=r"(?s)cholesky.*return jnp.linalg.cholesky\(x.T @ x\)"):
        fit(lambda w, x: inverse(w * x).sum())


def test_what_is_never_used_is_not_refused():
    fit(lambda w, x: [(w * x).sum(), inverse(x)][0])


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda w, x: x @ w, r"must return a scalar.*shape \(\d+,\). Take its mean"),
        (lambda w, x: None, "must return a scalar.*not None"),
        (lambda w, x: (w.sum(), w.sum()), "a dict of scalars"),
        (lambda w, x: (w.sum(), {"size": w}), r"'size' must be a scalar.*\(3,\)"),
        (lambda w, x, y, key: w.sum(), r"given 1 array after the params, but it takes 2 \(x, y\)"),
        (lambda w: w.sum(), "given 1 array after the params, but it takes none"),
        (lambda w, x, buffers: (w.sum(), {"buffers": {"other": w}}), "must have the structure"),
        (lambda w, x, buffers: (w.sum(), {"buffers": {**buffers, "mean": w[0]}}), r"buffers.mean.*shape \(3,\)"),
        (lambda w, x, buffers: w.sum() * random.normal(buffers["key"]), "same at each step"),
        (lambda w, x, step: w.sum() * random.normal(random.key(step // 100)), "(?s)several steps.*in a buffer"),
    ],
)
def test_a_wrong_loss_is_told_what_is_wrong(loss, message):
    with pytest.raises(InputError, match=message):
        fit(loss, buffers={"mean": W, "key": random.split(random.key(0))})


@pytest.mark.parametrize(
    ("params", "buffers", "message"),
    [
        ({"a": W, "b": [W, X]}, None, "b.1 has 8 there and a has 2"),
        ({"a": W, "b": W}, {"mean": X}, "buffers.mean has 8 there"),
        ({"a": W, "b": jnp.float32(1)}, None, "b is a single number"),
        ({}, None, "no array of real numbers"),
        ({"a": W[:0]}, None, "no members"),
        ({"a": W, "b": W + 1j}, None, "b is of type complex64"),
        ({"a": W, "b": np.array([1, 2**30])}, None, "b has integers beyond"),
        ({"a.b": W, "a": {"b": W}}, None, "2 arrays have the name a.b"),
    ],
)
def test_a_wrong_pytree_is_told_which_leaf(params, buffers, message):
    with pytest.raises(InputError, match=message):
        Stack.from_jax(params, apply=lambda params, x: x, buffers=buffers)


def test_a_step_that_means_something_else_is_refused():
    with pytest.raises(InputError, match="rename it"):
        fit(lambda w, x, step=0.1: step * (x @ w).sum())
