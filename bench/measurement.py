"""What a timing gives, for manyfit and its peers alike."""

import os
from dataclasses import dataclass

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Measurement:
    program: str
    steps_per_second: float
    """Steps of single members, without start-up and compilation: the median of several runs."""
    first_run_seconds: float
    """One whole job. A peer's has its compilation but not its imports; manyfit's is from start to exit."""
    loss: float
    """The members' mean after the workload's steps. One far above the others' means that work was skipped."""


def format_table(rows: list[list[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip() for name, *cells in rows)


def print_table(rows: list[list[str]]) -> None:
    print(format_table(rows), flush=True)
