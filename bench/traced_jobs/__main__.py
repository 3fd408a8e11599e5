"""python -m traced_jobs JOB PROGRAM [once]: times one program, and prints a Measurement as JSON."""

import dataclasses
import json
import os
import statistics
import sys
import time

import jax

from measurement import CORES, Measurement

from .jobs import JOBS
from .programs import with_jax, with_manyfit

RUNS = 5
ENOUGH_SECONDS = 20
"""A program that is far behind gets fewer runs."""


def main() -> None:
    name, program, *once = sys.argv[1:]
    if program == "pmap":
        os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"
    job = JOBS[name]()
    params = job.params()
    run = with_manyfit(job, params) if program == "manyfit" else with_jax(job, params, program)
    seconds: list[float] = []
    results = []
    while len(seconds) <= (0 if once else RUNS) and sum(seconds[1:]) < ENOUGH_SECONDS:
        start = time.perf_counter()
        results.append(jax.block_until_ready(run()))
        seconds.append(time.perf_counter() - start)
    first, own = jax.tree.map(lambda leaf: leaf[0], (results[0], job.own))
    loss = float(job.loss(first, *job.shared, *own, jax.random.PRNGKey(2)))
    found = Measurement(program, job.members * job.steps / statistics.median(seconds[1:] or seconds), seconds[0], loss)
    print(json.dumps(dataclasses.asdict(found)))


main()
