"""The tasks of a run, the most useful first, and the loop that works through them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from on_gpu import ENGINES, MANY_MEMBERS, checks, start_up, timing
from on_gpu.context import Context
from on_gpu.results import HUNG, MACHINE, Key, Outcome
from workloads import TunedWorkload, Workload

SUITE_SECONDS = 60
MANYFIT_SECONDS = 30
SLOW_SECONDS = 90
"""For JAX, which compiles anew for each case, and for a CPU of few cores."""


@dataclass(frozen=True)
class Task:
    key: Key
    limit: float
    """In seconds, after which it counts as hung."""
    run: Callable[[float], Outcome]
    """Takes the seconds that it may use."""


@dataclass(frozen=True)
class Scope:
    workloads: Sequence[str]
    members: Sequence[int]
    precisions: Sequence[str]
    peers: Sequence[str]
    capabilities: list[int]
    """Of the GPUs, if the driver has named any."""

    @property
    def has_tf32(self) -> bool:
        return all(capability >= 80 for capability in self.capabilities)


def _applies(program: str, work: Workload, precision: str) -> bool:
    if program == "cpu":  # its rate stops changing long before there are many members
        return precision == "fp32" and work.members < MANY_MEMBERS
    return not isinstance(work, TunedWorkload) or program in (*ENGINES, "jax-vmap")


def _timings(context: Context, programs: list[str], works: list[Workload], precisions: list[str]) -> Iterator[Task]:
    """One program after another, so that each starts once and has the GPU to itself."""
    for program, precision, work in product(programs, precisions, works):
        if not _applies(program, work, precision):
            continue
        measure = timing.time_manyfit if program in (*ENGINES, "cpu") else timing.time_peer
        limit = MANYFIT_SECONDS if program in ENGINES else SLOW_SECONDS
        yield Task(
            Key("time", program, work.name, work.members, precision),
            limit * (2 if work.members >= MANY_MEMBERS else 1),
            partial(measure, context, program, work, precision),
        )


def _conformance(context: Context, precision: str) -> Iterator[Task]:
    for engine in ENGINES:
        key = Key("check", engine, precision=precision)
        yield Task(key, SUITE_SECONDS, partial(checks.conformance, context, engine, precision))


def plan(context: Context, scope: Scope) -> Iterator[Task]:
    """JAX follows manyfit within each group of timings, so a run that is cut short leaves whole comparisons."""
    works = [timing.workload_of(name, members) for members in scope.members for name in scope.workloads]
    few = [work for work in works if work.members < MANY_MEMBERS]
    fp32 = ["fp32"] if "fp32" in scope.precisions or context.device == "cpu" else []
    tf32 = ["tf32"] if "tf32" in scope.precisions and context.device == "cuda" and scope.has_tf32 else []
    rivals = [*ENGINES, "cpu", *(peer for peer in scope.peers if peer.startswith("jax"))]
    torch = [peer for peer in scope.peers if peer not in rivals]

    yield Task(MACHINE, MANYFIT_SECONDS, partial(checks.machine, context))
    yield from _conformance(context, "fp32")
    yield from _timings(context, rivals, [work for work in few if isinstance(work, TunedWorkload)], fp32)
    for job, device in product(start_up.JOBS, dict.fromkeys(["cpu", context.device, "auto"])):
        limit = SLOW_SECONDS if device == "cpu" else MANYFIT_SECONDS
        yield Task(Key("start-up", device, job), limit, partial(start_up.time_command, context, job, device))

    yield Task(Key("sanitize"), SUITE_SECONDS, partial(checks.sanitize, context))
    yield from _timings(context, rivals, [work for work in few if not isinstance(work, TunedWorkload)], fp32)
    if scope.has_tf32:
        yield from _conformance(context, "tf32")
    yield Task(Key("check", subject="manyfit devices --check"), MANYFIT_SECONDS, partial(checks.self_check, context))
    yield from _timings(context, rivals, few, tf32)
    yield from _timings(context, torch, few, fp32 + tf32)
    for precision in fp32 + tf32:
        yield from _timings(context, rivals + torch, [work for work in works if work not in few], [precision])


def work_through(tasks: Sequence[Task], deadline: float) -> Iterator[tuple[Key, Outcome, float]]:
    """Each result with its seconds. A program that has hung waits behind all others, as it is likely to hang again."""
    waiting = list(tasks)
    while waiting and (left := deadline - (start := time.monotonic())) > 0:
        task = waiting.pop(0)
        try:
            outcome = task.run(min(task.limit, left))
        except Exception as error:  # such as a program that was not built, or a full disk
            outcome = Outcome.failed(f"{type(error).__name__}: {error}")
        if outcome.verdict == HUNG:
            if left < task.limit:  # it was only cut short
                return
            waiting.sort(key=lambda other: bool(task.key.program) and other.key.program == task.key.program)
        yield task.key, outcome, time.monotonic() - start
