"""Each job is a loss of one member's parameters, a batch and a key."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Job(NamedTuple):
    members: int
    steps: int
    initial: Callable[[Any], Any]
    """One member's parameters, from a key."""
    loss: Callable[..., Any]
    shared: tuple[Any, ...] = ()
    """The rows of every step, and then those that each member has of its own."""
    own: tuple[Any, ...] = ()


def _layers(*widths: int) -> Callable[[Any], Any]:
    def initial(key: Any) -> Any:
        keys = jax.random.split(key, len(widths))
        shapes = zip(keys, pairwise(widths), strict=False)
        return [(jax.random.normal(own, shape) / shape[0] ** 0.5, jnp.zeros(shape[1])) for own, shape in shapes]

    return initial


def _perceptron(layers: Any, x: Any, activation: Callable[[Any], Any] = jnp.tanh) -> Any:
    for kernel, bias in layers[:-1]:
        x = activation(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _noise(*shape: int) -> Any:
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def fields() -> Job:
    """A sine network for each picture of 32 by 32."""

    def loss(layers: Any, places: Any, colours: Any, key: Any) -> Any:
        return jnp.square(_perceptron(layers, places, lambda x: jnp.sin(8 * x)) - colours).mean()

    places = (np.indices((32, 32), np.float32).reshape(2, -1).T - 15.5) / 16
    return Job(128, 100, _layers(2, 16, 16, 3), loss, (places,), (np.sin(places @ _noise(128, 2, 3)),))


def superposition() -> Job:
    """Tied weights squeeze 100 sparse features through 20 units, on 1,024 fresh rows a step."""

    def initial(key: Any) -> Any:
        return jax.random.normal(key, (100, 20)) / 8, jnp.zeros(100)

    def loss(params: Any, key: Any) -> Any:
        (w, b), (first, second) = params, jax.random.split(key)
        x = jnp.where(jax.random.bernoulli(first, 0.1, (1024, 100)), jax.random.uniform(second, (1024, 100)), 0)
        return (jnp.square(jax.nn.relu(x @ w @ w.T + b) - x) * 0.97 ** np.arange(100)).mean()

    return Job(16, 100, initial, loss)


def oscillators() -> Job:
    """The residual of a damped oscillator at 60 times, with first and second derivatives by time."""

    def loss(layers: Any, times: Any, key: Any) -> Any:
        def derivative(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
            return lambda t: jax.jvp(function, (t,), (jnp.ones_like(t),))[1]

        def u(t: Any) -> Any:
            return _perceptron(layers, t)

        residual = derivative(derivative(u))(times) + 2 * derivative(u)(times) + 25 * u(times)
        return jnp.square(residual).mean() / 100 + jnp.square(u(jnp.zeros((1, 1))) - 1).sum()

    return Job(128, 400, _layers(1, 32, 32, 1), loss, (np.linspace(0, 1, 60, dtype=np.float32)[:, None],))


def replicas() -> Job:
    """Eight functions at 50 points, seen through a fixed matrix, against 120 measurements of each member's own."""
    response = _noise(400, 120) / 20

    def loss(layers: Any, grid: Any, measured: Any, key: Any) -> Any:
        return jnp.square(_perceptron(layers, grid).reshape(len(grid), -1) @ response - measured).mean()

    return Job(128, 800, _layers(2, 25, 20, 8), loss, (_noise(1, 50, 2),), (_noise(128, 1, 120),))


JOBS = {make.__name__: make for make in (fields, superposition, oscillators, replicas)}
