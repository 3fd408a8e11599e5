"""JAX on manyfit's default recipe: the same layers, optimizer and folds, with validation after each epoch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from peers import Job
from peers.with_jax import Array, adam, configure, initial_layers, mean_loss
from workloads import TunedWorkload

RECIPE = {"lr": 0.008, "beta2": 0.95, "weight_decay": 0.04, "dropout": 0.1, "dropout_fade": 0.5, "learned_scale": 30}
"""A test holds these to what manyfit fills in."""

Weights = dict[str, Any]


def initial_weights(workload: TunedWorkload, key: Array) -> Weights:
    waves_key, dense_key = jax.random.split(key)
    shape = (2 + workload.MIXTURES, workload.inputs, workload.WAVES)
    unit = jax.random.uniform(waves_key, shape, minval=-1, maxval=1)
    return {
        "first_scale": jnp.zeros((2, workload.inputs)),
        "frequency": 4 * unit[0] ** 5,
        "phase": unit[1] / 2,
        "mixture": unit[2:] / workload.WAVES**0.5,
        "second_scale": jnp.zeros((2, workload.layers[0][0])),
        "dense": initial_layers(workload, dense_key),
    }


def _loss(weights: Weights, x: Array, y: Array, dropout: tuple[Array, Array] | None = None) -> Array:
    """`dropout` is a key and a rate."""
    x = x * (1 + weights["first_scale"][0]) + weights["first_scale"][1]
    x = x * jax.lax.rsqrt(1 + x * x / 9)
    waves = jnp.cos(2 * jnp.pi * (x[:, :, None] * weights["frequency"] + weights["phase"]))
    x = jnp.concatenate([x, jnp.einsum("riw,miw->rim", waves, weights["mixture"]).reshape(len(x), -1)], axis=1)
    x = x * (1 + RECIPE["learned_scale"] * weights["second_scale"][0]) + weights["second_scale"][1]
    *hidden, last = weights["dense"]
    for index, (weight, bias) in enumerate(hidden):
        x = jax.nn.mish(x @ weight + bias)
        if dropout:
            key, rate = dropout
            x = jnp.where(jax.random.bernoulli(jax.random.fold_in(key, index), rate, x.shape), 0, x / (1 - rate))
    return jnp.square(x @ last[0] + last[1] - y).mean()


def _scaled_for_each_fold(workload: TunedWorkload) -> tuple[Array, Array]:
    """x and y as [folds, rows, columns]. Each fold has its training rows first, and is scaled by them."""
    xs, ys = [], []
    for fold in range(workload.FOLDS):
        x, y = (np.roll(table, fold * workload.rows // workload.FOLDS, axis=0) for table in workload.data())
        low, median, high = np.quantile(x[: workload.training_rows], [0.25, 0.5, 0.75], axis=0)
        xs.append((x - median) / (high - low))
        ys.append((y - y[: workload.training_rows].mean(axis=0)) / y[: workload.training_rows].std(axis=0))
    return jnp.asarray(np.array(xs, np.float32)), jnp.asarray(np.array(ys, np.float32))


def vmap(workload: TunedWorkload, device: str, precision: str) -> Job:
    """jit(vmap(scan(scan))). Its loss is that on the validation rows, at each member's best epoch."""
    configure(device, precision)
    held_out = slice(workload.training_rows, None)

    def train_one(key: Array, fold: Array, batches: Array, x: Array, y: Array) -> tuple[Array, Weights]:
        weights_key, dropout_key = jax.random.split(key)

        def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
            index, rows = batch
            done = (index + 0.5) / workload.steps_per_member
            lr = RECIPE["lr"] * (1 - jnp.cos(2 * jnp.pi * jnp.log2(1 + 15 * done))) / 2
            rate = RECIPE["dropout"] * jnp.minimum(1, (1 - done) / RECIPE["dropout_fade"])
            dropout = jax.random.fold_in(dropout_key, index), rate
            gradient = jax.grad(_loss)(state[0], x[fold, rows], y[fold, rows], dropout)
            return adam(state, gradient, index + 1.0, lr, RECIPE["beta2"], RECIPE["weight_decay"]), None

        def epoch(carried: Any, steps: tuple[Array, Array]) -> tuple[Any, None]:
            state, best = carried
            state, _ = jax.lax.scan(step, state, steps)
            loss = _loss(state[0], x[fold, held_out], y[fold, held_out])
            best = jax.tree.map(lambda new, old: jnp.where(loss < best[0], new, old), (loss, state[0]), best)
            return (state, best), None

        weights = initial_weights(workload, weights_key)
        zeros = jax.tree.map(jnp.zeros_like, weights)
        indices = jnp.arange(workload.steps_per_member).reshape(workload.epochs, -1)
        epochs = indices, batches.reshape(*indices.shape, workload.batch_size)
        (_, (loss, best)), _ = jax.lax.scan(epoch, ((weights, zeros, zeros), (jnp.float32(jnp.inf), weights)), epochs)
        return loss, best

    keys = jax.random.split(jax.random.key(0), workload.members)
    folds = jnp.arange(workload.members) % workload.FOLDS
    arguments = keys, folds, jnp.asarray(workload.batches()), *_scaled_for_each_fold(workload)
    train_all = jax.jit(jax.vmap(train_one, in_axes=(0, 0, 0, None, None)))
    return lambda: mean_loss(train_all(*arguments))
