"""The last stage of bench/gpu. One program has the GPU at a time, in one process, and within its share of the time."""

import argparse
import json
import multiprocessing
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from measurement import print_table
from peers import PEERS, measure_here
from program import write_data
from workloads import LEARNING_RATE, WORKLOADS, Workload, parse_workload

ENGINES = ("fused", "stacked")
TIME_SHARES = {"fused": 2, "stacked": 3, "jax-vmap": 9, "torch-vmap": 4, "torch-loop": 1}
"""Of the time that is left; what a program does not use goes to the later ones. JAX compiles for each case."""
EXPECTED_LIMITS = {
    "The fused engine cannot run": "too wide",
    "too little free memory": "no memory",
    "The data and one member need": "no memory",
    "Use fewer members": "no memory",
    "out of memory": "no memory",
    "RESOURCE_EXHAUSTED": "no memory",
    "out of time": "no time",
}
"""Whole phrases, since a fault such as "an illegal memory access" must not pass for a limit."""
CASE_SECONDS = 60
MANY_MEMBERS = 2000
"""From here on a peer runs one epoch: its rows are shuffled on the host beforehand, which would take longer."""


@dataclass(frozen=True)
class Case:
    workload: Workload
    precision: str


@dataclass(frozen=True)
class Result:
    steps_per_second: float | None = None
    compile_seconds: float | None = None
    """How much longer a peer's first run took than its later ones."""
    loss: float | None = None
    problem: str = ""

    def cell(self) -> str:
        if self.steps_per_second is not None:
            return f"{self.steps_per_second / 1000:,.1f}"
        return next((cell for phrase, cell in EXPECTED_LIMITS.items() if phrase in self.problem), "FAILED")


OUT_OF_TIME = Result(problem="out of time")
Measure = Callable[[Case, float], Result]
"""Raises TimeoutError after the given seconds, and must not be called again."""


@contextmanager
def _engine(engine: str, device: str, timer: Path) -> Iterator[Measure]:
    process = subprocess.Popen([timer], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def measure(case: Case, seconds: float) -> Result:
        assert process.stdin and process.stdout
        work = case.workload
        write_data(work, Path(folder))
        options = {
            "recipe": "plain",
            "scale": "none",
            "loss": work.loss,
            "lr": LEARNING_RATE,
            "hidden": ",".join(map(str, work.hidden)) or "none",
            "batch_size": work.batch_size,
            "members": work.members,
            "devices": device,
            "engine": engine,
            "precision": case.precision,
        }
        fields = [f"{folder}/x.npy", f"{folder}/y.npy", *(f"{name}={value}" for name, value in options.items())]
        print(*fields, sep="\t", file=process.stdin, flush=True)
        if not select.select([process.stdout], [], [], seconds)[0]:
            raise TimeoutError
        if not (line := process.stdout.readline()):
            return Result(problem=f"{timer.name} ended with status {process.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            return Result(problem=answer["error"])
        return Result(answer["epochs_per_second"] * work.steps / work.epochs, loss=answer["loss"])

    with process, tempfile.TemporaryDirectory() as folder:
        try:
            yield measure
        finally:
            process.kill()


def _time_peer(peer: str, case: Case, device: str) -> Result:
    work = case.workload if case.workload.members < MANY_MEMBERS else replace(case.workload, epochs=1)
    try:
        found = measure_here(peer, work, device, case.precision, repeats=2)
    except Exception as error:  # the libraries' own types cannot cross to the parent
        return Result(problem=f"{type(error).__name__}: {error}")
    compiling = max(0.0, found.first_run_seconds - work.steps / found.steps_per_second)
    return Result(found.steps_per_second, compiling, found.loss)


@contextmanager
def _peer(peer: str, device: str) -> Iterator[Measure]:
    known: dict[Case, Result] = {}

    def measure(case: Case, seconds: float) -> Result:
        if peer == "torch-loop":  # its rate does not depend on the number of members
            case = replace(case, workload=replace(case.workload, members=1))
        if case not in known:
            try:
                known[case] = process.apply_async(_time_peer, (peer, case, device)).get(seconds)
            except multiprocessing.TimeoutError:
                raise TimeoutError from None
        return known[case]

    with multiprocessing.get_context("spawn").Pool(1) as process:
        yield measure


def _time_cases(
    start: Callable[[], AbstractContextManager[Measure]], cases: list[Case], deadline: float
) -> Iterator[tuple[Case, Result]]:
    """A case that fails or takes too long costs its process, since CUDA's errors stick. The next one gets another."""
    waiting = list(cases)
    while waiting and time.monotonic() < deadline:
        with suppress(TimeoutError), start() as measure:
            while waiting and (left := deadline - time.monotonic()) > 0:
                case = waiting.pop(0)
                result = measure(case, min(left, CASE_SECONDS))
                yield case, result
                if result.cell() == "FAILED":
                    break


def _save(table: dict[Case, dict[str, Result]], machine: str, out: Path) -> None:
    records = [
        {**asdict(case), "program": program, **asdict(result)}
        for case, results in table.items()
        for program, result in results.items()
    ]
    (out / "timings.json").write_text(json.dumps({"machine": machine, "results": records}, indent=1))


def _row(case: Case, results: dict[str, Result]) -> list[str]:
    row = [case.workload.name, f"{case.workload.members:,}", case.precision, *(one.cell() for one in results.values())]
    jax = results.get("jax-vmap", OUT_OF_TIME)
    for engine in ENGINES:
        ours = results[engine].steps_per_second
        row.append(f"{ours / jax.steps_per_second:.2f}x" if ours and jax.steps_per_second else "")
    return [*row, "" if jax.compile_seconds is None else f"{jax.compile_seconds:.1f} s"]


def _cases(arguments: argparse.Namespace) -> list[Case]:
    if not set(arguments.precisions) <= {"fp32", "tf32"}:
        raise ValueError("--precisions takes fp32, tf32 or both")
    if arguments.peers != ["none"] and not set(arguments.peers) <= set(PEERS):
        raise ValueError(f"--peers takes some of {','.join(PEERS)}, or none")
    return [
        Case(replace(parse_workload(name), members=members), precision)
        for members in arguments.members
        for name in arguments.workloads or WORKLOADS
        for precision in (arguments.precisions if arguments.device == "cuda" else ["fp32"])
    ]


def run(arguments: argparse.Namespace, timer: Path, machine: str, out: Path, deadline: float) -> str:
    """Prints the table, and leaves all that was measured in timings.json."""
    try:
        cases = _cases(arguments)
    except ValueError as error:
        sys.exit(f"error: {error}")
    programs = [*ENGINES, *(peer for peer in arguments.peers if peer != "none")]
    shares = [TIME_SHARES.get(program, 4) for program in programs]
    table = {case: dict.fromkeys(programs, OUT_OF_TIME) for case in cases}
    _save(table, machine, out)
    for index, program in enumerate(programs):

        def start(program: str = program) -> AbstractContextManager[Measure]:
            return _engine(program, arguments.device, timer) if program in ENGINES else _peer(program, arguments.device)

        now = time.monotonic()
        own_deadline = now + (deadline - now) * shares[index] / sum(shares[index:])
        for case, result in _time_cases(start, cases, own_deadline):
            table[case][program] = result
            _save(table, machine, out)  # so that a kill loses nothing

    print(f"\nThousands of single members' steps a second on {machine or 'an unknown GPU'}")
    heading = ["workload", "members", "", *programs, *(f"{engine}/jax" for engine in ENGINES), "jax compiles"]
    cases.sort(key=lambda case: (case.workload.flop_per_step, case.workload.name, case.workload.members))
    print_table([heading, *(_row(case, table[case]) for case in cases)])

    results = [result for own in table.values() for result in own.values()]
    if failures := [result.problem for result in results if result.cell() == "FAILED"]:
        sys.exit(
            f"error: {len(failures)} timings failed; {out / 'timings.json'} has each cause. The first: {failures[0]}"
        )
    late = results.count(OUT_OF_TIME)
    return f"details in {out / 'timings.json'}" + (f"; {late} timings need more --minutes" if late else "")
