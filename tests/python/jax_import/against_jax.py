"""Holds a stack to JAX, which computes each expected value here in the test."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from manyfit import Stack

PLAIN_SGD = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def floats(*numbers):
    return np.array(numbers, np.float32)


def quick(function):
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def initial(net, *inputs, **keywords):
    """Flax's variables, of two members. Drawing them with NumPy saves compiling the initialisers."""
    shapes = jax.eval_shape(partial(net.init, **keywords), jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: np.abs(normal(2, *leaf.shape)) / 2 - 0.3 * (leaf.ndim > 1), shapes)


def one_member(tree):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], tree)


def member(tree, place=0):
    return jax.tree.map(lambda leaf: leaf[place], tree)


def flat(results):
    return jnp.concatenate([jnp.ravel(each).astype(jnp.float32) for each in jax.tree.leaves(results)])


def values_and_gradients(cases):
    """For each name of `{name: (function, *operands)}`, the stack's value and gradients, and then JAX's. The operands
    are the parameters of one network, so that all the cases share one compilation."""
    params = {name: operands for name, (_, *operands) in cases.items()}

    def results(params):
        return {name: flat(function(*params[name])) for name, (function, *_) in cases.items()}

    def apply(params, zeros):
        return flat(results(params)) + zeros

    @quick
    def in_jax(params):
        values, pull_back = jax.vjp(results, params)
        seeds = jax.tree.map(lambda value: np.linspace(1, 2, value.size, dtype=np.float32), values)
        return values, seeds, *pull_back(seeds)

    values, seeds, gradients = jax.device_get(in_jax(params))
    stack = Stack.from_jax(one_member(params), apply=apply)
    outputs = np.asarray(stack.forward(np.zeros((2, 1), np.float32)))[0, 0]
    stack.backward(floats([[1], [0]]) * np.concatenate(list(seeds.values())))
    own_values = dict(zip(values, np.split(outputs, np.cumsum([each.size for each in values.values()])), strict=False))
    own_gradients = member(stack.gradients())

    def of_reals(name, gradients):
        return [gradient for gradient, x in zip(gradients[name], params[name], strict=True) if x.dtype == np.float32]

    return {
        name: ([own_values[name], *of_reals(name, own_gradients)], [values[name], *of_reals(name, gradients)])
        for name in cases
    }


def assert_close(ours, theirs, rtol=1e-4, atol=1e-5):
    for own, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(own, expected, rtol=rtol, atol=atol)


def assert_trains_as_jax(params, loss, *data, batch_size, apply=None):
    """An epoch of plain SGD. Where the batches do not divide the rows, the last one tries another size."""
    stack = Stack.from_jax(params, apply=apply, lr=0.05, **PLAIN_SGD)
    stack.fit(loss, *data, epochs=1, batch_size=batch_size, no_shuffle=True, quiet=True)

    def epoch(own):
        for start in range(0, len(data[0]), batch_size):
            gradient = jax.grad(loss)(own, *(jnp.asarray(array[start : start + batch_size]) for array in data))
            own = jax.tree.map(lambda weight, slope: weight - 0.05 * slope, own, gradient)
        return own

    assert_close(member(stack.to_jax(), -1), quick(epoch)(member(params, -1)))
    return stack
