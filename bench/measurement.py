"""What a timing gives, for manyfit and its peers alike."""

import json
import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def peak_memory() -> int:
    """Of this process so far, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def in_own_process(module: str, *arguments: str) -> Any:
    """What one of this folder's modules prints as JSON."""
    return json.loads(subprocess.check_output([sys.executable, "-m", module, *arguments], cwd=Path(__file__).parent))


def format_table(rows: list[list[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip() for name, *cells in rows)


def print_table(rows: list[list[str]]) -> None:
    print(format_table(rows), flush=True)
