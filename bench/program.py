"""Runs the manyfit program on a workload, and measures it from outside."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from measurement import Measurement
from workloads import LEARNING_RATE, Workload

BUILT_PROGRAM = Path(__file__).resolve().parents[1] / "build/bin/manyfit"
DATA = Path(os.environ.get("MANYFIT_DATA") or Path(__file__).resolve().parents[2] / "shared/data")
SCORED_ROWS = 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    """Never less than this script's own peak, which a child process inherits."""
    cpu_seconds: float


def write_data(workload: Workload, folder: Path) -> None:
    for name, values in zip("xy", workload.data(), strict=True):
        np.save(folder / f"{name}.npy", values)
        np.save(folder / f"scored_{name}.npy", values[:SCORED_ROWS])


def train_command(program: Path, workload: Workload, folder: Path, flags: Sequence[str]) -> list[str]:
    """Trains on what `write_data` left in `folder`. `flags` override the workload."""
    return [
        *(str(program), "train", f"{folder}/x.npy", f"--labels={folder}/y.npy", f"--out={folder}/model.safetensors"),
        *("--quiet", "--recipe=plain", "--scale=none", f"--loss={workload.loss}", f"--lr={LEARNING_RATE}"),
        f"--hidden={','.join(map(str, workload.hidden)) or 'none'}",
        *(f"--members={workload.members}", f"--batch-size={workload.batch_size}", f"--epochs={workload.epochs}"),
        *flags,
    ]


def train(program: Path, workload: Workload, folder: Path, flags: Sequence[str]) -> Cost:
    return cost_of(train_command(program, workload, folder, flags))


def cost_of(command: list[str]) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), usage.ru_utime + usage.ru_stime)


def _saved_loss(program: Path, workload: Workload, folder: Path) -> float:
    files = [f"{folder}/model.safetensors", f"{folder}/scored_x.npy", f"--labels={folder}/scored_y.npy"]
    members = json.loads(subprocess.check_output([str(program), "evaluate", *files, "--json"]))["members"]
    metric, power = ("rmse", 2) if workload.loss == "mse" else ("log_loss", 1)
    return statistics.fmean(member["metrics"][metric] ** power for member in members)


def measure_manyfit(
    program: Path,
    workload: Workload,
    device: str = "cpu",
    precision: str = "fp32",
    repeats: int = 3,
    engine: str = "auto",
) -> Measurement:
    """The rate is that of a long run less a run of no epochs, which takes out starting, reading and saving.

    The long run has five times the workload's epochs, or more until the difference stands clear of the noise.
    """
    where = [f"--devices={device}", f"--precision={precision}", f"--engine={engine}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(workload, folder)

        def seconds(times: int) -> float:
            return train(program, workload, folder, [*where, f"--epochs={times * workload.epochs}"]).seconds

        whole = seconds(1)
        loss = _saved_loss(program, workload, folder)
        times = 5
        while (first := seconds(times) - seconds(0)) < 0.5:
            times *= 4
        spans = [first, *(seconds(times) - seconds(0) for _ in range(repeats - 1))]
    label = "manyfit" if engine == "auto" else f"manyfit-{engine}"
    return Measurement(label, times * workload.steps / statistics.median(spans), whole, loss)
