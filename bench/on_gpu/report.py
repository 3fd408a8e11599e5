"""The results so far, as text."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from measurement import format_table
from on_gpu import ENGINES, calibration
from on_gpu.results import Key, Outcome, Results

MARKS = "! marks an engine that failed its conformance suite, and ? one that was not checked."
MOST_FAILURES = 8


class Report:
    def __init__(self, results: Results, device: str) -> None:
        self._results = results
        self._on_gpu = device == "cuda"

    def text(self, planned: Sequence[Key]) -> str:
        """The verdicts come last, where a terminal shows them."""
        sections = (self._rates(), self._commands(), self._calibration(), self._verdicts(planned))
        return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections))) + "\n"

    def _of_stage(self, stage: str) -> list[Key]:
        return [key for key in self._results if key.stage == stage]

    def _figure(self, key: Key, name: str) -> float | None:
        return self._results.get(key, Outcome()).figures.get(name)

    def _mark(self, engine: str, precision: str) -> str:
        if engine not in ENGINES or not self._on_gpu:
            return ""
        check = self._results.get(Key("check", engine, precision=precision))
        return "?" if check is None else "!" if check.is_failure else ""

    def _cell(self, key: Key, figure: str, unit: float, digits: int, mark: str) -> str:
        if (value := self._figure(key, figure)) is not None:
            return f"{mark}{value / unit:,.{digits}f}"
        return self._results[key].verdict if key in self._results else ""

    def _rates(self) -> Iterator[str]:
        if not (keys := self._of_stage("time")):
            return
        programs = [*ENGINES, "cpu", *sorted({key.program for key in keys} - {*ENGINES, "cpu"})]
        names = list(dict.fromkeys(key.subject for key in keys))
        cases = {(key.subject, key.members, key.precision) for key in keys}
        rows = [["workload", "members", "", *programs, *(f"{engine}/jax" for engine in ENGINES), "jax compiles"]]
        for name, members, precision in sorted(cases, key=lambda case: (names.index(case[0]), case)):
            own = {program: Key("time", program, name, members, precision) for program in [*programs, "jax-vmap"]}
            marks = {program: self._mark(program, precision) for program in programs}
            row = [name, f"{members:,}", precision]
            row += [self._cell(own[program], "steps_per_second", 1000, 1, marks[program]) for program in programs]
            jax = self._figure(own["jax-vmap"], "steps_per_second")
            for engine in ENGINES:
                ours = self._figure(own[engine], "steps_per_second")
                row.append(f"{marks[engine]}{ours / jax:.2f}x" if ours and jax else "")
            rows.append([*row, f"{self._figure(own['jax-vmap'], 'compile_seconds'):.1f} s" if jax else ""])
        yield "Thousands of single members' steps a second" + ("" if self._on_gpu else ", all on the CPU")
        yield format_table(rows)

    def _commands(self) -> Iterator[str]:
        if not (keys := self._of_stage("start-up")):
            return
        rows = [["command", "cpu", "cuda", "auto", "auto/best"]]
        for job in dict.fromkeys(key.subject for key in keys):
            own = [Key("start-up", device, job) for device in rows[0][1:4]]
            marks = ["", self._mark("fused", "fp32"), ""]
            cells = [self._cell(key, "seconds", 1, 3, mark) for key, mark in zip(own, marks, strict=True)]
            cpu, cuda, auto = (self._figure(key, "seconds") for key in own)
            rows.append([job, *cells, f"{auto / min(cpu, cuda):.2f}x" if cpu and cuda and auto else ""])
        yield "Seconds of whole commands on examples/data/houses.csv"
        yield format_table(rows)

    def _calibration(self) -> Iterator[str]:
        cpu = calibration.steps_on(["cpu"], self._results)
        gpu = calibration.steps_on(list(ENGINES), self._results) if self._on_gpu else {}
        start = calibration.start_seconds(self._results)
        present = calibration.present_constants()
        fitted = calibration.fit([*cpu.values()], present) | calibration.fit([*gpu.values()], present)
        if start:
            fitted[calibration.START] = start
        if not fitted:
            return
        marks = {self._mark(step.key.program, "fp32") for step in gpu.values()}
        rows = [["constant", "today", "fitted"]]
        for name, value in present.items():
            rows.append([name, f"{value:.3g}", f"{fitted[name]:.3g}" if name in fitted else "not determined"])
        yield f"{''.join(sorted(marks))}The costs by which --devices auto chooses, from {len(cpu) + len(gpu)} timings"
        yield format_table(rows)
        yield f"\nFor {calibration.HEADER}:"
        yield from calibration.pasteable(fitted)

        if start and (cases := [case for case in cpu if case in gpu]):
            rows = [
                ["workload", "members", "GPU/CPU speed", "GPU wins from", "today", "at worst", "fitted", "at worst"]
            ]
            for case in cases:
                rules = (calibration.judge(cpu[case], gpu[case], start, rule) for rule in (present, present | fitted))
                true = calibration.break_even(cpu[case].seconds, gpu[case].seconds, start)
                speed = f"{self._mark(gpu[case].key.program, 'fp32')}{cpu[case].seconds / gpu[case].seconds:.2f}x"
                row = [case[0], f"{case[1]:,}", speed, _length(true * cpu[case].seconds)]
                for switch, worst in rules:
                    row += [_length(switch * cpu[case].seconds), f"{worst:.2f}x"]
                rows.append(row)
            yield "\nThe job's length on the CPU from which the GPU wins, and each rule takes it. Between, it is wrong."
            yield format_table(rows)

    def _verdicts(self, planned: Sequence[Key]) -> Iterator[str]:
        timings = self._of_stage("time") + self._of_stage("start-up")
        if any(self._mark(key.program, key.precision) for key in timings):
            yield MARKS + "\n"
        failed = [key for key in timings if self._results[key].is_failure]
        for key in [key for key in self._results if key not in timings] + failed[:MOST_FAILURES]:
            yield describe(key, self._results[key])
        if failed[MOST_FAILURES:]:
            yield f"{len(failed) - MOST_FAILURES} more timings failed."
        if left := [key for key in planned if key not in self._results]:
            yield f"{len(left)} tasks are not done, from `{left[0]}` on. --resume goes on with them."


def _length(seconds: float) -> str:
    return "never" if math.isinf(seconds) else f"{seconds:.2f} s"


def describe(key: Key, outcome: Outcome) -> str:
    if "\n" in outcome.detail:
        return f"{key}: {outcome.verdict}\n{textwrap.indent(outcome.detail, '    ')}"
    figures = (f"{name} {value:.4g}" for name, value in outcome.figures.items() if value is not None)
    return f"{key}: {', '.join([str(outcome), *figures])}"
