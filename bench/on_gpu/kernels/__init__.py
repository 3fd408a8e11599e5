"""What each program would run on a GPU, and what the compiler makes of it. It needs no GPU."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from measurement import CORES
from on_gpu import timing, zoo
from on_gpu.build import KERNEL_REPORT, PROGRAM
from on_gpu.context import Context
from on_gpu.process import Output
from on_gpu.results import FAILED, OK, Outcome
from workloads import parse_workload

GOALS = ("train", "validate", "predict", "forward", "backward", "backward-to-inputs")
USUAL_ARCHITECTURES = (80, 90, 100)
NO_NVRTC = "not run"
MUST_NOT_SPILL = ("default", "tiny", "small")


@dataclass(frozen=True)
class Wishes:
    architectures: Sequence[int] = USUAL_ARCHITECTURES
    goals: Sequence[str] = GOALS[:1]
    files: Sequence[Path] = ()
    batch_size: int = 0
    """For the files."""
    sources: Path | None = None
    """A folder for the generated sources and the rule's terms."""


@dataclass(frozen=True)
class Saved:
    name: str
    file: Path
    batch_size: int
    members: Sequence[int] = ()
    """The counts at which it is timed."""


class _Survey:
    """It goes on after a program has failed, and keeps the cause."""

    def __init__(self, context: Context, wishes: Wishes, seconds: float) -> None:
        self._context = context
        self._wishes = wishes
        self._deadline = time.monotonic() + seconds
        self.problems: list[Outcome] = []

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _succeeded(self, name: str, output: Output, answers: bool = True) -> bool:
        if output.status != 0:
            problem = output.failure()
        elif answers and "error" in output.answer():
            problem = Outcome.failed(output.answer()["error"])
        else:
            return True
        self.problems.append(Outcome(problem.verdict, f"{name}: {problem.detail}"))
        return False

    def workloads(self, names: Sequence[str], members: Sequence[int]) -> Iterator[Saved]:
        """Each is the model that `manyfit train` makes with the options by which it is timed."""
        for name in names:
            work = parse_workload(name, timing.NAMED_WORKLOADS)
            folder = timing.data_of(self._context, work)
            options = timing.recipe_options(work) | {"members": work.members, "epochs": 0, "devices": "cpu"}
            options |= {"labels": folder / "y.npy", "out": (file := folder / "untrained.safetensors")}
            flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
            output = self._context.run(PROGRAM, ["train", f"{folder}/x.npy", "--quiet", *flags], self._left())
            if self._succeeded(name, output, answers=False):
                yield Saved(name, file, work.batch_size, members)

    def jobs(self, names: Sequence[str]) -> Iterator[Saved]:
        command = [sys.executable, "-m", "on_gpu.zoo.saver"]
        for name in names:
            file = self._context.scratch / f"{name}.safetensors"
            request = json.dumps([name, str(file)])
            output = self._context.runner.ask("saver", command, request, self._left(), self._context.with_package())
            if self._succeeded(name, output):
                members = zoo.parse_job(name)[1]["members"]
                yield Saved(name, file, output.answer()["rows"], [members, members * zoo.MORE_MEMBERS])
        self._context.runner.stop_server()

    def ask(self, saved: Saved, architecture: int) -> dict[str, Any] | None:
        context, sources = self._context, self._wishes.sources
        request = {
            "file": str(saved.file),
            "batch_size": saved.batch_size,
            "capability": architecture,
            "goals": list(dict.fromkeys(["train", *self._wishes.goals])),
            "members": saved.members,
            "reports": [str(file) for file in (context.build / "lib/engine/cuda").rglob("*.ptxas")],
            "sources": str(sources / f"{saved.name}-sm_{architecture}") if sources else "",
        }
        command = [str(context.built(KERNEL_REPORT)), json.dumps(request)]
        cache = str(context.scratch / "report")
        variables = {**context.libraries, "MANYFIT_CACHE": cache, "MANYFIT_DETAIL_GPU_KERNELS": ""}
        name = f"{saved.name} sm_{architecture}"
        output = context.runner.run(name, command, self._left(), variables)
        return output.answer() if self._succeeded(name, output) else None


def rows_of(facts: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each set of kernels, after its architecture and its program."""
    for architecture, own in facts.items():
        for name, program in own["programs"].items():
            yield from ((architecture, name, kernels) for kernels in program["kernels"])


def _findings(facts: dict[str, Any]) -> Iterator[Outcome]:
    for architecture, name, kernels in rows_of(facts):
        what = f"{name} {architecture} {kernels['form']} {kernels['goal']}"
        if "error" in kernels:
            yield Outcome.failed(f"{what} does not compile: {kernels['error']}")
        if spilled := sum(use["spill_bytes"] for use in kernels.get("uses", [])):
            yield Outcome(FAILED if name in MUST_NOT_SPILL else OK, f"{what} spills {spilled} bytes")


def survey(
    context: Context,
    wishes: Wishes,
    workloads: Sequence[str],
    members: Sequence[int],
    jobs: Sequence[str],
    seconds: float,
) -> Outcome:
    """The facts are by architecture, as tests/cuda/kernel_report gives them."""
    context.built(KERNEL_REPORT)
    if wishes.sources:
        wishes.sources.mkdir(parents=True, exist_ok=True)
    own = _Survey(context, wishes, seconds)
    files = [Saved(file.name, file, wishes.batch_size) for file in wishes.files]
    cases = list(product([*own.workloads(workloads, members), *own.jobs(jobs), *files], wishes.architectures))
    pool = ThreadPoolExecutor(CORES)  # not `with`, which would make Ctrl-C wait for them
    facts: dict[str, Any] = {}
    for (saved, architecture), answer in zip(cases, list(pool.map(lambda case: own.ask(*case), cases)), strict=True):
        if answer is None:
            continue
        if "no_nvrtc" in answer:
            return Outcome(NO_NVRTC, answer["no_nvrtc"])
        programs = facts.setdefault(f"sm_{architecture}", {"gpu": answer["gpu"], "programs": {}})["programs"]
        for index, stack in enumerate(answer["stacks"]):
            programs[f"{saved.name} {index}" if len(answer["stacks"]) > 1 else saved.name] = stack
    if wishes.sources:
        (wishes.sources / "report.json").write_text(json.dumps(facts, indent=1))
    findings = [*own.problems, *_findings(facts)]
    verdict = next((finding.verdict for finding in findings if finding.is_failure), OK)
    return Outcome(verdict, "\n".join(finding.detail for finding in findings) or "nothing spills", facts=facts)
