from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from manyfit import InputError, Stack

RNG = np.random.default_rng(0)
X = RNG.standard_normal((16, 3), np.float32)


def layers(widths):
    """Of four members."""
    return [
        (jnp.asarray(RNG.standard_normal((4, a, b)) / a**0.5), jnp.asarray(RNG.standard_normal((4, b))))
        for a, b in pairwise(widths)
    ]


def apply(own, x):
    for position, (kernel, bias) in enumerate(own):
        x = (jnp.tanh(x) if position else x) @ kernel + bias
    return x


def test_a_step_from_jaxs_weights_is_jaxs():
    tree = layers([3, 6, 2])
    stack = Stack.from_jax(tree, activation="tanh", optimizer="sgd", momentum=0, lr=0.01)
    out = stack.forward(X)
    by_x = stack.backward(2 * out)
    stack.step()

    def loss(tree, x):
        return jnp.square(jax.vmap(apply, (0, None))(tree, x)).sum()

    by_tree, expected_by_x = jax.jit(jax.grad(loss, (0, 1)))(tree, X)
    np.testing.assert_allclose(by_x, expected_by_x, atol=1e-4)
    stepped = jax.tree.map(lambda weights, gradient: weights - 0.01 * gradient, tree, by_tree)
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5), stack.to_jax(), stepped)


def test_flaxs_layout_with_over_ten_layers_goes_there_and_back():
    plain = layers([3] * 13)
    tree = {"params": {f"Dense_{i}": {"kernel": kernel, "bias": bias} for i, (kernel, bias) in enumerate(plain)}}
    stack = Stack.from_jax(tree, activation="tanh")
    np.testing.assert_allclose(stack.predict(X), jax.vmap(apply, (0, None))(plain, X), atol=1e-5)
    jax.tree.map(np.testing.assert_array_equal, stack.to_jax(like=tree), tree)


def named(names, plain):
    return {name: {"kernel": kernel, "bias": bias} for name, (kernel, bias) in zip(names, plain, strict=True)}


def test_shapes_and_numbers_order_layers_with_names():
    plain = layers([3, 5, 5, 5, 2])
    tree = named(["input", "hidden_1", "hidden_2", "head"], plain)
    stack = Stack.from_jax(tree, activation="tanh")
    np.testing.assert_allclose(stack.predict(X), jax.vmap(apply, (0, None))(plain, X), atol=1e-5)
    jax.tree.map(np.testing.assert_array_equal, stack.to_jax(like=tree), tree)


@pytest.mark.parametrize("widths", [[3, 3, 3, 3], [3, 5, 4, 3]])
def test_an_order_that_is_not_evident_is_refused(widths):
    with pytest.raises(InputError, match="Give them as a list"):
        Stack.from_jax(named(["input", "hidden", "output"], layers(widths)))


@pytest.mark.parametrize("tree", [{}, layers([3, 6, 2])[::-1], jax.tree.map(lambda leaf: leaf[0], layers([3, 2]))])
def test_what_is_no_stack_is_refused(tree):
    with pytest.raises(InputError, match="layers"):
        Stack.from_jax(tree)
