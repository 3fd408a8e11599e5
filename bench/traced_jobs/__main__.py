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


def with_manyfit(job: Job, params: Any) -> Callable[[], Any]:
    stack = manyfit.Stack.from_jax(params, apply=None, lr=RATE, devices="cpu")

    def run() -> Any:
        stack.fit(
            job.loss, *job.shared, *map(manyfit.per_member, job.own), steps=job.steps, batch_size=1024, quiet=True
        )
        return stack.to_jax()

    return run


def with_jax(job: Job, params: Any, program: str) -> Callable[[], Any]:
    adam = optax.adam(RATE)

    def train(member: Any) -> Any:
        start, own, key = member

        def step(state: Any, key: Any) -> Any:
            updates, moments = adam.update(jax.grad(job.loss)(state[0], *job.shared, *own, key), state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        return jax.lax.scan(step, (start, adam.init(start)), jax.random.split(key, job.steps))[0][0]

    members = jax.device_put((params, job.own, jax.random.split(jax.random.PRNGKey(1), job.members)))
    if program == "vmap":
        together = jax.jit(jax.vmap(train))
        return lambda: together(members)
    if program == "pmap":
        by_core = jax.pmap(lambda part: jax.lax.map(train, part, batch_size=8))
        parts = jax.tree.map(lambda leaf: leaf.reshape(CORES, -1, *leaf.shape[1:]), members)
        return lambda: jax.tree.map(lambda leaf: jax.device_get(leaf).reshape(-1, *leaf.shape[2:]), by_core(parts))
    alone, pool = jax.jit(train), ThreadPoolExecutor(CORES)
    each = [jax.tree.map(lambda leaf, own=member: leaf[own], members) for member in range(job.members)]
    return lambda: jax.tree.map(
        lambda *leaves: leaves[0][None], *pool.map(lambda own: jax.block_until_ready(alone(own)), each)
    )


def main() -> None:
    name, program = sys.argv[1:]
    if program == "pmap":
        os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"
    job = JOBS[name]()
    params = jax.block_until_ready(jax.vmap(job.initial)(jax.random.split(jax.random.PRNGKey(0), job.members)))
    run = with_manyfit(job, params) if program == "manyfit" else with_jax(job, params, program)
    seconds, results = [], []
    for _ in range(1 + RUNS):
        start = time.perf_counter()
        results.append(jax.block_until_ready(run()))
        seconds.append(time.perf_counter() - start)
    first, own = jax.tree.map(lambda leaf: leaf[0], (results[0], job.own))
    loss = float(job.loss(first, *job.shared, *own, jax.random.PRNGKey(2)))
    found = Measurement(program, job.members * job.steps / statistics.median(seconds[1:]), seconds[0], loss)
    print(json.dumps(dataclasses.asdict(found)))


main()
