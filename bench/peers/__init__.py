"""The ways in which people train N networks without manyfit, each at its best."""

import importlib
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from measurement import Measurement
from workloads import Workload

Job = Callable[[], float]
"""Trains all members from their initial weights, waits for the device, and returns their mean loss."""

PEERS = ("torch-loop", "torch-vmap", "torch-bmm", "jax-vmap", "jax-threads", "jax-chunks")
"""Each is a function of a module here: torch-loop is with_torch.loop."""

LAST_STEPS = 8
"""A peer's loss is the mean over this many batches."""

LOOP_STEPS = 2000


def measure_here(peer: str, workload: Workload, device: str, precision: str, repeats: int) -> Measurement:
    timed = workload
    if peer == "torch-loop":  # it would take minutes, and its rate does not depend on the number of members
        timed = replace(workload, members=min(workload.members, math.ceil(LOOP_STEPS / workload.steps_per_member)))
    library, way = peer.split("-")
    job: Job = getattr(importlib.import_module(f"peers.with_{library}"), way)(timed, device, precision)

    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        loss = job()
        seconds.append(time.perf_counter() - start)
    rate = timed.steps / statistics.median(seconds[1:])
    return Measurement(peer, rate, seconds[0] + (workload.steps - timed.steps) / rate, loss)


def measure_peer(
    peer: str, workload: Workload, device: str = "cpu", precision: str = "fp32", repeats: int = 3
) -> Measurement:
    """`device` is cpu or cuda, and `precision` fp32 or tf32. A new process keeps one peer's threads from the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure_here, peer, workload, device, precision, repeats).result()
