"""Small commands from start to exit, of which starting CUDA is a large part."""

import statistics
import time

from on_gpu import ROOT
from on_gpu.build import PROGRAM
from on_gpu.context import Context
from on_gpu.results import Outcome

RUNS = 3
ENOUGH_SECONDS = 3

SHORTEST = "train --epochs 1"
"""It has next to no work, so on a GPU it takes what starting CUDA takes."""
JOBS = ("predict", SHORTEST, "train", "train --recipe plain", "train --members 128")
"""The README's commands and some of their neighbours. On a GPU the fused engine takes them all."""


def _arguments(context: Context, job: str) -> list[str]:
    data = ROOT / "examples/data"
    if job == "predict":
        return [job, f"{context.scratch}/houses.safetensors", f"{data}/new_houses.csv"]
    return [*job.split(), f"{data}/houses.csv", "--target=price", f"--out={context.scratch}/houses.safetensors"]


def time_command(context: Context, job: str, device: str, seconds: float) -> Outcome:
    """The median of a few runs, or of fewer long ones."""
    context.runner.stop_server()
    if job == "predict":
        output = context.run(PROGRAM, [*_arguments(context, SHORTEST), "--devices=cpu", "--quiet"], seconds)
        if output.status != 0:
            return output.failure()
    times: list[float] = []
    while len(times) < RUNS and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        output = context.run(PROGRAM, [*_arguments(context, job), f"--devices={device}", "--quiet"], seconds)
        times.append(time.perf_counter() - start)
        if output.status != 0:
            return output.failure()
    return Outcome(figures={"seconds": statistics.median(times)})
