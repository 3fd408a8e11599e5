"""The rate at which one program trains one workload."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from on_gpu import zoo
from on_gpu.build import TIMER
from on_gpu.context import Context
from on_gpu.process import Output
from on_gpu.results import FAILED, Outcome
from program import write_data
from workloads import DEFAULT_RECIPE, LEARNING_RATE, WORKLOADS, TunedWorkload, Workload, parse_workload

NAMED_WORKLOADS = {DEFAULT_RECIPE.name: DEFAULT_RECIPE, **WORKLOADS}
EXPECTED_LIMITS = {
    "The fused engine cannot run": "too wide",
    "too little free memory": "no memory",
    "One member needs": "no memory",
    "Use fewer members": "no memory",
    "out of memory": "no memory",
    "RESOURCE_EXHAUSTED": "no memory",
}
"""Whole phrases, since a fault such as "an illegal memory access" must not pass for a limit."""
TUNED_STEPS = 200_000
"""Too many to finish, yet the schedule raises the rate soon enough for members to improve, and so to be kept."""


def workload_of(name: str, members: int) -> Workload:
    return replace(parse_workload(name, NAMED_WORKLOADS), members=members)


def recipe_options(work: Workload) -> dict[str, object]:
    shape = {"hidden": ",".join(map(str, work.hidden)) or "none", "batch_size": work.batch_size, "loss": work.loss}
    if isinstance(work, TunedWorkload):
        return {**shape, "epochs": max(10, TUNED_STEPS * work.epochs // work.steps_per_member)}
    return {**shape, "epochs": 1_000_000, "recipe": "plain", "scale": "none", "lr": LEARNING_RATE}


def data_of(context: Context, work: Workload) -> Path:
    """The folder with its x.npy and y.npy."""
    folder = context.scratch / work.name
    if not folder.exists():
        folder.mkdir()
        write_data(work, folder)
    return folder


def _empty_cache(context: Context) -> dict[str, str]:
    """The environment in which a first call compiles all its kernels, as JAX's does."""
    shutil.rmtree(folder := context.scratch / "timings", ignore_errors=True)
    return {"MANYFIT_CACHE": str(folder)}


def _problem(context: Context, output: Output) -> Outcome | None:
    if output.status != 0:
        return output.failure()
    if (error := output.answer().get("error")) is None:
        return None
    verdict = next((verdict for phrase, verdict in EXPECTED_LIMITS.items() if phrase in error), FAILED)
    if verdict != "too wide":  # CUDA's errors stick to a process, and JAX keeps the memory that it has taken
        context.runner.stop_server()
    return Outcome(verdict, error[:500])


def _timing(figures: dict[str, Any]) -> Outcome:
    return Outcome(detail=figures.pop("ran", ""), figures=figures)


def time_manyfit(context: Context, program: str, work: Workload, precision: str, seconds: float) -> Outcome:
    """`program` is an engine, or `cpu`."""
    folder = data_of(context, work)
    engine = "fused" if program == "generated" else program
    where = {"devices": "cpu"} if program == "cpu" else {"devices": context.device, "engine": engine}
    options = {**recipe_options(work), **where, "members": work.members, "precision": precision}
    fields = [f"{folder}/x.npy", f"{folder}/y.npy", *(f"{name}={value}" for name, value in options.items())]
    name, variables = "gpu_timer", {**context.libraries, **_empty_cache(context), "MANYFIT_DETAIL_GPU_KERNELS": ""}
    if program == "generated":
        name, variables["MANYFIT_DETAIL_GPU_KERNELS"] = "gpu_timer generated", "generated"
    output = context.runner.ask(name, [context.built(TIMER)], "\t".join(fields), seconds, variables)
    if problem := _problem(context, output):
        return problem
    answer = output.answer()
    return _timing({"steps_per_second": answer.pop("epochs_per_second") * work.steps / work.epochs, **answer})


def time_peer(context: Context, peer: str, work: Workload, precision: str, seconds: float) -> Outcome:
    command = [sys.executable, "-m", "on_gpu.peer_timer", peer, context.device]
    output = context.runner.ask(peer, command, json.dumps([work.name, work.members, precision]), seconds, {})
    return _problem(context, output) or Outcome(figures=output.answer())


def time_job(context: Context, program: str, job: str, members: int, precision: str, seconds: float) -> Outcome:
    """`job` is one of the zoo, and `program` an engine or a peer."""
    variables = {} if program in zoo.PEERS else context.with_package() | _empty_cache(context)
    command = [sys.executable, "-m", "on_gpu.zoo.timer", program, context.device]
    output = context.runner.ask(f"zoo {program}", command, json.dumps([job, members, precision]), seconds, variables)
    return _problem(context, output) or _timing(output.answer())
