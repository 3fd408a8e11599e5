"""python -m traced_jobs.start_up JOB: the seconds to manyfit's first step and of JAX's compilations, as JSON."""

import json
import sys
import time
from typing import Any

import jax
import numpy as np
import torch

import manyfit

from .in_torch import LOSSES
from .jobs import JOBS, Job
from .programs import with_jax


class Member(torch.nn.Module):
    def __init__(self, leaves: list[Any]) -> None:
        super().__init__()
        self.leaves = torch.nn.ParameterList(map(torch.tensor, leaves))


def first_step(name: str, job: Job) -> float:
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, job.params()))
    modules = [Member([leaf[member] for leaf in leaves]) for member in range(job.members)]

    def loss(model: Member, *batch: Any) -> Any:
        return LOSSES[name](structure.unflatten(model.leaves), *batch)

    data = *map(np.asarray, job.shared), *(manyfit.per_member(np.asarray(each)) for each in job.own)
    start = time.perf_counter()
    manyfit.Stack.from_torch(modules, devices="cpu").fit(loss, *data, steps=1, batch_size=1024, quiet=True)
    return time.perf_counter() - start


def compilation(job: Job, program: str) -> float:
    """The first run less the second. Few members and steps keep both short."""
    run, seconds = with_jax(job._replace(steps=2), job.params(), program), []
    for _ in range(2):
        start = time.perf_counter()
        jax.block_until_ready(run())
        seconds.append(time.perf_counter() - start)
    return seconds[0] - seconds[1]


if __name__ == "__main__":
    name = sys.argv[1]
    ours = first_step(name, JOBS[name]())
    peers = {program: compilation(JOBS[name](members=2), program) for program in ("vmap", "threads", "steps")}
    print(json.dumps({"manyfit": ours, "peers": peers}))
