"""python -m traced_jobs JOB PROGRAM: times one program, in a process of its own, and prints a Measurement as JSON."""

import dataclasses
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import optax

import manyfit
from measurement import CORES, Measurement

from .jobs import JOBS, Job

RATE = 1e-3
RUNS = 5
ENOUGH_SECONDS = 20
"""A program that is far behind gets fewer runs."""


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


def main() -> None:
    name, program = sys.argv[1:]
    if program == "pmap":
        os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"
    job = JOBS[name]()
    params = job.params()
    run = with_manyfit(job, params) if program == "manyfit" else with_jax(job, params, program)
    seconds: list[float] = []
    results = []
    while len(seconds) <= RUNS and sum(seconds[1:]) < ENOUGH_SECONDS:
        start = time.perf_counter()
        results.append(jax.block_until_ready(run()))
        seconds.append(time.perf_counter() - start)
    first, own = jax.tree.map(lambda leaf: leaf[0], (results[0], job.own))
    loss = float(job.loss(first, *job.shared, *own, jax.random.PRNGKey(2)))
    found = Measurement(program, job.members * job.steps / statistics.median(seconds[1:]), seconds[0], loss)
    print(json.dumps(dataclasses.asdict(found)))


main()
