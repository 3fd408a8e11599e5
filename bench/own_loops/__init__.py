"""The cases of `bench/run own_loop`, and how their programs are timed."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

RATE = 1e-3


class Case(NamedTuple):
    members: int
    widths: tuple[int, ...]
    """Of a perceptron with ReLU. None stand for a small convolutional network on images of 16 by 16."""
    rows: int
    has_own_rows: bool = False
    is_for_actor: bool = False
    """Whether each step also trains an actor through the members, by their gradient by the input."""


MODULES = {
    "3-tiny": Case(3, (8, 16, 1), 32),
    "5-small": Case(5, (16, 64, 64, 1), 64),
    "100-small": Case(100, (16, 64, 64, 1), 64),
    "100-own-rows": Case(100, (16, 64, 64, 1), 64, has_own_rows=True),
    "7-medium": Case(7, (24, 128, 128, 128, 8), 128),
    "10-convolutional": Case(10, (), 32),
    "2-critics": Case(2, (24, 256, 256, 256, 1), 256),
    "10-critics": Case(10, (24, 256, 256, 256, 1), 256),
    "10-critics-and-actor": Case(10, (24, 256, 256, 256, 1), 256, is_for_actor=True),
}
OPEN_STEPS = {
    "open-3": Case(3, (8, 32, 1), 32),
    "open-16": Case(16, (8, 32, 1), 32),
    "open-256": Case(256, (8, 32, 1), 32),
    "open-4096": Case(4096, (8, 32, 1), 32),
    "open-3-deep": Case(3, (16, 64, 64, 1), 64),
    "open-256-deep": Case(256, (16, 64, 64, 1), 64),
    "open-256-own-rows": Case(256, (16, 64, 64, 1), 64, has_own_rows=True),
    "open-32-wide": Case(32, (784, 64, 10), 64),
}


def time_steps(
    programs: dict[str, Callable[[], Any]], repeats: int, loss_of: Callable[[str, Any], float]
) -> dict[str, dict[str, float]]:
    """Each takes a step, and returns what `loss_of` needs. They run in turns."""
    losses = {name: loss_of(name, [step() for _ in range(5)][-1]) for name, step in programs.items()}
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(repeats):
        for name, step in programs.items():
            for lasting in (0.05, 0.1):  # the first warms up, and lets the last program's threads fall asleep
                start, steps = time.perf_counter(), 0
                while (passed := time.perf_counter() - start) < lasting:
                    step()
                    steps += 1
            seconds[name].append(passed / steps)
    return {name: {"step": statistics.median(seconds[name]), "loss": losses[name]} for name in programs}
