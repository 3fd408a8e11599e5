"""python -m own_loops.in_numpy CASE REPEATS: the open step with a loss in NumPy, and JAX's step in one call."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
import torch

import manyfit

from . import OPEN_STEPS, RATE, Case, time_steps
from .in_torch import network


def apply(layers: Any, x: Any) -> Any:
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def with_jax(case: Case, layers: Any, x: Any, y: Any) -> Callable[[], Any]:
    """Its batch is on the device already, it updates in place, and it waits only for the step before."""
    adam, axis = optax.adam(RATE), 0 if case.has_own_rows else None

    @partial(jax.jit, donate_argnums=0)
    @partial(jax.vmap, in_axes=(0, axis, axis))
    def take_step(state: Any, x: Any, y: Any) -> Any:
        loss, gradient = jax.value_and_grad(lambda own: ((apply(own, x) - y) ** 2).mean())(state[0])
        updates, moments = adam.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    state, batch, losses = (
        (jax.tree.map(jax.numpy.array, layers), jax.vmap(adam.init)(layers)),
        jax.device_put((x, y)),
        None,
    )

    def step() -> Any:
        nonlocal state, losses
        before = losses
        state, losses = take_step(state, *batch)
        if before is not None:
            before.block_until_ready()
        return losses

    return step


def with_stack(stack: manyfit.Stack, x: Any, y: Any) -> Callable[[], Any]:
    def step() -> Any:
        errors = stack.forward(x) - y
        stack.backward(errors * (2 / errors[0].size))
        stack.step()
        return errors

    return step


def programs(case: Case) -> dict[str, Callable[[], Any]]:
    torch.manual_seed(0)
    modules = [network(case.widths) for _ in range(case.members)]
    rng, rows = np.random.default_rng(0), (case.members, case.rows) if case.has_own_rows else (case.rows,)
    x, y = (rng.standard_normal((*rows, width), np.float32) for width in (case.widths[0], case.widths[-1]))
    options: dict[str, Any] = {"lr": RATE, "devices": "cpu"}
    perceptrons = manyfit.Stack.from_torch(torch.func.stack_module_state(modules), activation="relu", **options)
    layers = perceptrons.to_jax()
    stacks = {
        "perceptrons": perceptrons,
        "torch": manyfit.Stack.from_torch(modules, **options),
        "jax": manyfit.Stack.from_jax(layers, apply=apply, **options),
    }
    given = manyfit.per_member(x) if case.has_own_rows else x
    return {"jit": with_jax(case, layers, x, y)} | {name: with_stack(each, given, y) for name, each in stacks.items()}


def loss_of(program: str, returned: Any) -> float:
    return float(np.mean(returned if program == "jit" else np.square(returned)))


if __name__ == "__main__":
    print(json.dumps(time_steps(programs(OPEN_STEPS[sys.argv[1]]), int(sys.argv[2]), loss_of)))
