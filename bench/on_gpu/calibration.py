"""Fits the constants by which `--devices auto` weighs a job. Their header states the rule, which this repeats."""

import math
import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from on_gpu import ROOT, start_up
from on_gpu.results import MACHINE, OK, Key, Results
from on_gpu.timing import workload_of

HEADER = "lib/engine/device_costs.hpp"
DEFINITION = re.compile(r"^constexpr double (\w+) = ([^;]+);.*$", re.MULTILINE)
START = "kCudaStartSeconds"
LAYER = {"fused": "kFusedLayerSeconds", "stacked": "kStackedLayerSeconds"}
RATES = ("kCpuFlops", "kGpuFlops")
"""The rule divides by these, and multiplies by the others."""

Constants = dict[str, float]


def _unit_cost(name: str, value: float) -> float:
    """It is its own inverse."""
    return 1 / value if name in RATES else value


@dataclass(frozen=True)
class Step:
    """One step of all members."""

    key: Key
    seconds: float
    amounts: dict[str, float]
    """How much it has of what each constant prices."""

    def estimate(self, constants: Constants) -> float:
        return sum(amount * _unit_cost(name, constants[name]) for name, amount in self.amounts.items())


def present_constants() -> Constants:
    return {name: float(value) for name, value in DEFINITION.findall((ROOT / HEADER).read_text())}


def _step(key: Key, results: Results) -> Step:
    work = workload_of(key.subject, key.members)
    flops = 6 * work.parameters * work.batch_size * work.members
    if key.program == "cpu":
        threads = results[MACHINE].figures["threads"]
        amounts = {"kCpuFlops": flops / threads, "kCpuMemberStepSeconds": work.members / threads}
    else:
        amounts = {"kGpuFlops": flops, LAYER[key.program]: work.depth}
    return Step(key, work.members / results[key].figures["steps_per_second"], amounts)


def steps_on(programs: list[str], results: Results) -> dict[tuple[str, int], Step]:
    """For each workload and number of members, the float32 timing of the first of `programs` that has one."""
    if MACHINE not in results or not results[MACHINE].figures:
        return {}
    timed = [key for key, outcome in results.items() if key.stage == "time" and outcome.verdict == OK]
    return {
        (key.subject, key.members): _step(key, results)
        for program in reversed(programs)
        for key in timed
        if key.program == program and key.precision == "fp32"
    }


def fit(steps: list[Step], present: Constants) -> Constants:
    """By least squares of the relative errors.

    A constant is left out, and keeps its value, if the steps cannot tell it from another or would make it negative.
    """
    names = list(dict.fromkeys(name for step in steps for name in step.amounts))
    costs = np.array([_unit_cost(name, present[name]) for name in names])
    shares = np.array([[step.amounts.get(name, 0) / step.seconds for name in names] for step in steps]) * costs
    fits: list[tuple[float, Constants]] = []
    for count in range(len(names), 0, -1):
        for free in map(list, combinations(range(len(names)), count)):
            rest = 1 - np.delete(shares, free, axis=1).sum(axis=1)
            factors, _, rank, _ = np.linalg.lstsq(shares[:, free], rest, rcond=1e-9)
            if rank == count and (factors > 0).all():
                error = round(float(np.linalg.norm(shares[:, free] @ factors - rest)), 9)
                values = {names[i]: _unit_cost(names[i], costs[i] * one) for i, one in zip(free, factors, strict=True)}
                fits.append((error, values))
    return min(fits, key=lambda one: one[0])[1] if fits else {}


def start_seconds(results: Results) -> float | None:
    cpu, cuda = (results.get(Key("start-up", device, start_up.SHORTEST)) for device in ("cpu", "cuda"))
    if not (cpu and cpu.figures and cuda and cuda.figures):
        return None
    seconds = cuda.figures["seconds"] - cpu.figures["seconds"]
    return seconds if seconds > 0 else None


def pasteable(fitted: Constants) -> list[str]:
    """The header's own lines, with the fitted values."""
    return [
        line[0].replace(f"= {line[2]};", f"= {fitted[line[1]]:.3g};") if line[1] in fitted else line[0]
        for line in DEFINITION.finditer((ROOT / HEADER).read_text())
    ]


def break_even(cpu_step: float, gpu_step: float, start: float) -> float:
    """The number of steps from which a job ends sooner on the GPU."""
    return start / (cpu_step - gpu_step) if cpu_step > gpu_step else math.inf


def judge(cpu: Step, gpu: Step, start: float, constants: Constants) -> tuple[float, float]:
    """The steps from which the rule takes the GPU, and how many times too long a job can then take.

    It chooses wrongly between that point and the true one, and worst at its own end of the range.
    """
    switch = break_even(cpu.estimate(constants), gpu.estimate(constants), constants[START])
    ratio = (start / switch + gpu.seconds) / cpu.seconds
    return switch, max(1, 1 / ratio) if math.isinf(switch) else max(ratio, 1 / ratio)
