"""Each returns a function that trains all members of a job, and gives their weights."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import optax

import manyfit
from measurement import CORES

from .jobs import Job

RATE = 1e-3


def with_manyfit(job: Job, params: Any) -> Callable[[], Any]:
    stack = manyfit.Stack.from_jax(params, apply=None, lr=RATE, devices="cpu")

    def run() -> Any:
        stack.fit(
            job.loss, *job.shared, *map(manyfit.per_member, job.own), steps=job.steps, batch_size=1024, quiet=True
        )
        return stack.to_jax()

    return run


def with_jax(job: Job, params: Any, program: str) -> Callable[[], Any]:
    adam, loss = optax.adam(RATE), job.peers_loss or job.loss

    def step(state: Any, own: Any, key: Any) -> Any:
        updates, moments = adam.update(jax.grad(loss)(state[0], *job.shared, *own, key), state[1])
        return optax.apply_updates(state[0], updates), moments

    def train(member: Any) -> Any:
        start, own, key = member
        keys = jax.random.split(key, job.steps)
        return jax.lax.scan(lambda state, key: (step(state, own, key), None), (start, adam.init(start)), keys)[0][0]

    first_moments = jax.jit(adam.init)
    one_step = jax.jit(lambda state, own, key, number: step(state, own, jax.random.fold_in(key, number)))

    def train_by_steps(member: Any) -> Any:
        """XLA's convolutions are far slower inside a scan."""
        start, own, key = member
        state = start, first_moments(start)
        for number in range(job.steps):
            state = jax.block_until_ready(one_step(state, own, key, number))
        return state[0]

    members = jax.device_put((params, job.own, jax.random.split(jax.random.PRNGKey(1), job.members)))
    if program == "vmap":
        together = jax.jit(jax.vmap(train))
        return lambda: together(members)
    if program == "pmap":
        by_core = jax.pmap(lambda part: jax.lax.map(train, part, batch_size=8))
        parts = jax.tree.map(lambda leaf: leaf.reshape(CORES, -1, *leaf.shape[1:]), members)
        return lambda: jax.tree.map(lambda leaf: jax.device_get(leaf).reshape(-1, *leaf.shape[2:]), by_core(parts))
    alone, pool = jax.jit(train) if program == "threads" else train_by_steps, ThreadPoolExecutor(CORES)
    each = [jax.tree.map(lambda leaf, own=member: leaf[own], members) for member in range(job.members)]
    return lambda: jax.tree.map(
        lambda *leaves: leaves[0][None], *pool.map(lambda own: jax.block_until_ready(alone(own)), each)
    )
