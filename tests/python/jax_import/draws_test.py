"""Random draws. The engines make their own, so it is their laws that are held to JAX's."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import PLAIN_SGD, floats, quick
from jax import random
from primitives_test import primitives_in

from manyfit import Stack
from manyfit._jax import operations

COUNT = 4000
LOGITS = floats(0, 1, -1, 0.5)

LAWS = {
    "uniform": lambda key: random.uniform(key, (COUNT,), minval=-2, maxval=3),
    "normal": lambda key: random.normal(key, (COUNT,)),
    "bernoulli": lambda key: random.bernoulli(key, 0.3, (COUNT,)),
    "truncated_normal": lambda key: random.truncated_normal(key, -1, 2, (COUNT,)),
    "randint": lambda key: random.randint(key, (COUNT,), -2, 5),
    "categorical": lambda key: random.categorical(key, LOGITS, shape=(COUNT,)),
    "choice": lambda key: random.choice(key, 4, (COUNT,), p=jax.nn.softmax(LOGITS)),
    "rademacher": lambda key: random.rademacher(key, (COUNT,)),
    "permutation": lambda key: jnp.diff(random.permutation(key, COUNT + 1)),
    "gamma": lambda key: random.gamma(key, 0.7, (COUNT,)),
    "beta": lambda key: random.beta(key, 0.4, 2, (COUNT,)),
    "one key each": lambda key: jax.vmap(lambda key: random.normal(key) + random.uniform(random.fold_in(key, 1)))(
        random.split(key, COUNT)
    ),
    **{
        name: lambda key, name=name: getattr(random, name)(key, (COUNT,))
        for name in ("gumbel", "exponential", "laplace", "logistic", "cauchy")
    },
}


def draws_of(function, steps=1):
    """[steps, ...] of what `function(key, step)` gives, as a pytree with two members first. They leave as buffers."""
    shapes = jax.eval_shape(function, random.key(0), 0)
    buffers = jax.tree.map(lambda x: np.zeros((2, *x.shape), np.float32), shapes)
    stack = Stack.from_jax(floats(0, 0), buffers=buffers, **PLAIN_SGD)

    def loss(weight, step, key, buffers):
        return weight**2, {"buffers": function(key, step)}

    found = []
    for _ in range(steps):
        stack.fit(loss, steps=1, quiet=True)
        found.append(stack.to_jax(buffers=True)[1])
    return found


@cache
def drawn_laws():
    def function(key, _):
        return {name: law(random.fold_in(key, place)) for place, (name, law) in enumerate(LAWS.items())}

    return draws_of(function, steps=2), quick(function)(random.key(1), 0)


@pytest.mark.parametrize("name", LAWS)
def test_has_jaxs_law_and_differs_by_member_and_step(name):
    (first, second), theirs = drawn_laws()
    ours, theirs = np.sort(first[name][0]), np.sort(np.asarray(theirs[name], np.float32))
    distance = np.abs(np.searchsorted(ours, theirs) - np.searchsorted(theirs, theirs)).max() / COUNT
    assert distance < 0.05  # Kolmogorov and Smirnov's, which passes 0.05 once in 10,000 times
    for other in (first[name][1], second[name][0]):
        assert abs(np.corrcoef(np.tanh(first[name][0]), np.tanh(other))[0, 1]) < 0.08


def test_gamma_draws_have_the_known_moments():
    alpha = floats(0.2, 1, 30)

    def function(key, step):
        keys = random.split(key, 5)
        betas = jax.vmap(lambda key: random.beta(key, 0.4, 0.4 + step, (10_000,)))(keys[1:])
        return random.gamma(keys[0], alpha, (40_000, 3)), betas

    (first_gammas, first_betas), (_, second_betas) = draws_of(function, steps=2)
    np.testing.assert_allclose(first_gammas.mean((0, 1)), alpha, rtol=0.03)
    np.testing.assert_allclose(first_gammas.var((0, 1)), alpha, rtol=0.08)
    np.testing.assert_allclose([first_betas.mean(), first_betas.var()], [0.5, 0.25 / 1.8], rtol=0.02)
    np.testing.assert_allclose(second_betas.mean(), 0.4 / 1.8, rtol=0.02)


def test_mixup_draws_a_share_for_each_row():
    def loss(weight, x, key):
        share = random.beta(key, 2.0, 6.0, (len(x),))
        return (weight * share * x).mean(), {"share": share.mean()}

    history = Stack.from_jax(floats(0, 0), apply=None).fit(loss, np.ones(1000, np.float32), epochs=8, quiet=True)
    np.testing.assert_allclose(history["share"].mean(1), 0.25, atol=0.01)


def related_keys(key, step):
    def draw(key):
        return random.uniform(key, (50,))

    def turn(key, _):
        key, own = random.split(key)
        return key, draw(own)

    a, b = keys = random.split(key)
    return {
        "same": [
            (draw(a), draw(random.clone(a))),
            (draw(random.split(a, 4)[2]), jax.vmap(draw)(random.split(a, 4)[::2])[1]),
            (draw(b), draw(random.split(random.key_data(key))[1])),
            (draw(b), jax.vmap(draw)(keys)[1]),
            (draw(a), jax.vmap(draw)(jnp.stack([b, a, a]))[2]),
            (draw(b), jax.lax.scan(turn, key, length=3)[1][0]),
            (draw(random.fold_in(a, step)), draw(random.fold_in(a, step))),
        ],
        "different": [
            (draw(a), draw(b)),
            (draw(a), draw(key)),
            (draw(random.fold_in(a, step)), draw(random.fold_in(a, 2 * step))),
            tuple(jax.lax.scan(turn, key, length=3)[1][1:]),
            tuple(jax.vmap(lambda n: draw(random.fold_in(b, n)))(jnp.arange(2))),
        ],
    }


def test_the_same_key_draws_the_same_and_another_does_not():
    (found,) = draws_of(related_keys)
    assert all(np.array_equal(*pair) for pair in found["same"])
    assert all((first != second).all() for first, second in found["different"])


RAW_KEYS = random.split(random.PRNGKey(5))


def constant_keys(key, step):
    return {
        "fixed": [
            random.normal(random.split(random.PRNGKey(3))[1], (5,)),
            random.gamma(random.fold_in(random.key(4), 7), 2.0, (5,)),
            random.randint(RAW_KEYS[1], (5,), 0, 100),
            random.uniform(jnp.asarray(RAW_KEYS)[0], (5,), maxval=step * 0 + 2),
        ],
        "fresh": [random.normal(random.fold_in(random.key(0), step), (5,)), random.normal(random.key(step + 1), (5,))],
    }


def test_a_constant_key_gives_jaxs_own_draws_unless_it_meets_the_step():
    first, second = draws_of(constant_keys, steps=2)
    for ours, theirs in zip(second["fixed"], constant_keys(None, 0)["fixed"], strict=True):
        np.testing.assert_allclose(ours, [theirs, theirs], rtol=1e-6)
    assert all((before != after).all() for before, after in zip(first["fresh"], second["fresh"], strict=True))


def test_each_operation_on_keys_has_a_case():
    jaxprs = [jax.make_jaxpr(function)(random.key(0), 0).jaxpr for function in (related_keys, constant_keys)]
    used = {name for jaxpr in jaxprs for name in primitives_in(jaxpr)}
    assert [name for name in operations() if name.startswith("random_") and name not in used] == []
