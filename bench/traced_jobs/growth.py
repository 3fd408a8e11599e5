"""python -m traced_jobs.growth JOB SIZE FACTOR: a stack's times and memory as JSON, with that size multiplied."""

import inspect
import json
import sys
import time

import manyfit
from measurement import peak_memory

from .jobs import JOBS

SECONDS = 2
"""Steps are added until they take this long."""


def main() -> None:
    name, size, factor = sys.argv[1:]
    sizes = {each.name: each.default for each in inspect.signature(JOBS[name]).parameters.values()}
    sizes[size] *= int(factor)
    job = JOBS[name](**sizes)
    params, before = job.params(), peak_memory()
    stack = manyfit.Stack.from_jax(params, apply=None, devices="cpu")

    def fit(steps: int) -> float:
        start = time.perf_counter()
        stack.fit(job.loss, *job.shared, steps=steps, batch_size=sizes["rows"], quiet=True)
        return time.perf_counter() - start

    first, later, steps = fit(1), min(fit(1), fit(1)), 2
    while (seconds := fit(1 + steps) - later) < SECONDS:
        steps *= 2
    times = {"first_fit": first, "later_fit": later, "step": seconds / steps}
    print(json.dumps({"sizes": list(sizes.values()), **times, "memory": peak_memory() - before}))


if __name__ == "__main__":
    main()
