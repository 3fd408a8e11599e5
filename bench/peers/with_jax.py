"""JAX: one member's whole training is one `lax.scan`, and the three programs differ in how they map it over members."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp

from measurement import CORES
from peers import LAST_STEPS, Job
from workloads import LEARNING_RATE, Workload

Array = Any
Layers = list[tuple[Array, Array]]
State = tuple[Any, Any, Any]
"""The weights and Adam's two moments, as trees of one shape."""
TrainOne = Callable[[Array, Array, Array, Array], tuple[Array, Layers]]

BETA1, EPSILON = 0.9, 1e-8
CHUNK = 8


def configure(device: str, precision: str) -> None:
    jax.config.update("jax_platforms", device)
    jax.config.update("jax_default_matmul_precision", {"fp32": "float32", "tf32": "tensorfloat32"}[precision])


def initial_layers(workload: Workload, key: Array) -> Layers:
    layers = []
    for index, (fan_in, fan_out) in enumerate(workload.layers):
        bound = fan_in**-0.5
        values = jax.random.uniform(jax.random.fold_in(key, index), (fan_in + 1, fan_out), minval=-bound, maxval=bound)
        layers.append((values[1:], values[0]))
    return layers


def _loss(layers: Layers, x: Array, y: Array) -> Array:
    for index, (weight, bias) in enumerate(layers):
        x = (jax.nn.relu(x) if index > 0 else x) @ weight + bias
    if y.ndim == 2:
        return jnp.square(x - y).mean()
    return (jax.nn.logsumexp(x, axis=1) - jnp.take_along_axis(x, y[:, None], axis=1)[:, 0]).mean()


def adam(
    state: State, gradient: Any, count: Array, lr: Array = LEARNING_RATE, beta2: float = 0.999, decay: float = 0
) -> State:
    """With `decay` it is AdamW. Written out, so that a host needs no Optax."""
    weights, first, second = state
    first = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, first, gradient)
    second = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, second, gradient)
    root = jnp.sqrt(1 - beta2**count)
    rate = lr * root / (1 - BETA1**count)
    if decay:
        weights = jax.tree.map(lambda w: w * (1 - lr * decay), weights)
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPSILON * root), weights, first, second)
    return weights, first, second


def _prepare(workload: Workload, device: str, precision: str) -> tuple[TrainOne, Array, Array, Array, Array]:
    """The training of one member, and its arguments: all members' keys and batches, then the shared x and y."""
    configure(device, precision)

    def train_one(key: Array, batches: Array, x: Array, y: Array) -> tuple[Array, Layers]:
        def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, Array]:
            count, rows = batch
            loss, gradient = jax.value_and_grad(_loss)(state[0], x[rows], y[rows])
            return adam(state, gradient, count), loss

        layers = initial_layers(workload, key)
        zeros = jax.tree.map(jnp.zeros_like, layers)
        counts = jnp.arange(1, len(batches) + 1, dtype=jnp.float32)
        state, losses = jax.lax.scan(step, (layers, zeros, zeros), (counts, batches))
        return losses[-LAST_STEPS:].mean(), state[0]

    keys = jax.random.split(jax.random.key(0), workload.members)
    x, y = workload.data()
    return train_one, keys, jnp.asarray(workload.batches()), jnp.asarray(x), jnp.asarray(y)


def mean_loss(result: tuple[Array, Layers]) -> float:
    return float(jax.device_get(jax.block_until_ready(result)[0]).mean())


def vmap(workload: Workload, device: str, precision: str) -> Job:
    """jit(vmap(scan)), the usual answer."""
    train_one, *arguments = _prepare(workload, device, precision)
    train_all = jax.jit(jax.vmap(train_one, in_axes=(0, 0, None, None)))
    return lambda: mean_loss(train_all(*arguments))


def threads(workload: Workload, device: str, precision: str) -> Job:
    """jit(scan) for one member at a time, called from a thread for each core."""
    train_one, keys, batches, x, y = _prepare(workload, device, precision)
    compiled = jax.jit(train_one)
    members = list(zip(keys, batches, strict=True))

    def job() -> float:
        with ThreadPoolExecutor(CORES) as pool:
            return sum(pool.map(lambda own: mean_loss(compiled(*own, x, y)), members)) / len(members)

    return job


def chunks(workload: Workload, device: str, precision: str) -> Job:
    """An XLA device for each core. Each works through its members a few at a time, so that they stay in its cache."""
    shares = math.gcd(CORES, workload.members) if device == "cpu" else 1
    jax.config.update("jax_num_cpu_devices", shares)
    train_one, keys, batches, x, y = _prepare(workload, device, precision)

    def train_share(keys: Array, batches: Array, x: Array, y: Array) -> Any:
        return jax.lax.map(lambda own: train_one(own[0], own[1], x, y), (keys, batches), batch_size=CHUNK)

    train_all = jax.pmap(train_share, in_axes=(0, 0, None, None))
    keys, batches = keys.reshape(shares, -1), batches.reshape(shares, -1, *batches.shape[1:])
    return lambda: mean_loss(train_all(keys, batches, x, y))
