"""Test scores and seconds of the defaults for networks given as text, on the digits and on generated tasks.

Flags that this script does not know go to `manyfit train`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from program import BUILT_PROGRAM, DATA

Arrays = tuple[NDArray[np.generic], NDArray[np.generic]]


def shapes(random: np.random.Generator, rows: int = 3000) -> Arrays:
    """Noisy colour images of 12 by 12 bytes, each with one of six patterns somewhere in it."""
    patterns = np.random.default_rng(0).integers(0, 2, (6, 4, 4))
    y = random.integers(0, len(patterns), rows)
    x = random.normal(100, 25, (rows, 3, 12, 12))
    for image, label in zip(x, y, strict=True):
        top, left = random.integers(0, 9, 2)
        image[:, top : top + 4, left : left + 4] += random.uniform(20, 60, (3, 1, 1)) * patterns[label]
    return x.clip(0, 255).astype(np.uint8), y


def blobs(random: np.random.Generator, rows: int = 1500) -> Arrays:
    """The radius of a blob in a noisy image."""
    radius, top, left = random.uniform([1, 3, 3], [3, 9, 9], (rows, 3)).T[..., None, None]
    grid = np.arange(12)
    x = np.exp(-((grid[:, None] - top) ** 2 + (grid - left) ** 2) / (2 * radius**2)) * random.uniform(0.5, 1, top.shape)
    return (x + random.normal(0, 0.1, x.shape))[:, None], radius.ravel()


def adding(random: np.random.Generator, rows: int = 2000) -> Arrays:
    """The sum of the two marked values among 20 steps (Hochreiter and Schmidhuber 1997)."""
    values = random.uniform(size=(rows, 20))
    marks = random.uniform(size=(rows, 20)).argsort(axis=1) < 2
    return np.stack([values, marks], axis=-1), (values * marks).sum(axis=1)


def motifs(random: np.random.Generator, rows: int = 3000) -> Arrays:
    """Whether 40 letters of four kinds have had a motif of seven planted in them, with one letter changed."""
    x = random.integers(0, 4, (rows, 40))
    y = random.integers(0, 2, rows)
    for letters in np.flatnonzero(y):
        motif = np.array([0, 1, 3, 3, 2, 0, 1])
        motif[random.integers(7)] = random.integers(4)
        start = random.integers(34)
        x[letters, start : start + 7] = motif
    return x, y


def pointers(random: np.random.Generator, rows: int = 3000) -> Arrays:
    """Of ten tokens, the one at the place that the first one names."""
    x = random.integers(0, 8, (rows, 10))
    return x, x[np.arange(rows), 1 + x[:, 0]]


def demand(folder: Path) -> Arrays:
    """The next hour's bicycle rentals, from a day of rentals and weather."""
    table = np.genfromtxt(folder / "tables/bike_hour.csv", delimiter=",", names=True)
    hours = np.stack([table[name] for name in ("cnt", "hr", "workingday", "temp", "hum")], axis=-1)
    starts = np.arange(0, len(hours) - 24, 5)
    return hours[starts[:, None] + np.arange(24)], hours[starts + 24, 0]


def digits(folder: Path) -> Arrays:
    table = np.loadtxt(folder / "tables/digits.csv", delimiter=",", skiprows=1)
    return table[:, :64].reshape(-1, 1, 8, 8), table[:, 64]


REAL: dict[str, Callable[[Path], Arrays]] = {"digits": digits, "demand": demand}
GENERATED: dict[str, Callable[[np.random.Generator], Arrays]] = {
    make.__name__: make for make in (shapes, blobs, adding, motifs, pointers)
}
# Each is named for its data, up to any dash.
NETWORKS = {
    "digits": "conv(16,3) batchnorm relu flatten",
    "digits-deep": "conv(16,3) relu maxpool(2) conv(32,3) relu flatten dense(64) relu",
    "shapes": "conv(8,3) batchnorm relu conv(16,3) batchnorm relu maxpool(4) mean",
    "shapes-wide": "conv(32,3) relu maxpool(2) conv(64,3) relu maxpool(2) flatten dense(256) relu",
    "blobs": "conv(8,3) relu maxpool(2) conv(8,3) relu mean",
    "adding": "gru(16) last",
    "demand": "lstm(16) last",
    "demand-wide": "lstm(64) last dense(64) relu",
    "motifs": "embed(4,4) conv(16,7) relu maxpool(40)",
    "pointers": "embed(8,16) transformer(2,32) transformer(2,32) layernorm mean",
    "pointers-wide": "embed(8,48) transformer(4,96) transformer(4,96) layernorm mean",
}


def measure(task: str, seed: int, arguments: argparse.Namespace, flags: list[str]) -> dict[str, float]:
    data = task.partition("-")[0]
    x, y = REAL[data](arguments.folder) if data in REAL else GENERATED[data](np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", y)
        command = ["train", "x.npy", "--labels=y.npy", f"--network={NETWORKS[task]}", "--test=0.2", f"--seed={seed}"]
        start = time.perf_counter()
        printed = subprocess.run(
            [arguments.program.resolve(), *command, "--json", *flags], cwd=folder, check=True, capture_output=True
        ).stdout
        seconds = time.perf_counter() - start
    metrics = json.loads(printed)["metrics"]["test"]
    return {name: metrics[name] for name in ("accuracy", "log_loss", "rmse", "r2") if name in metrics} | {
        "seconds": seconds
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=DATA)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments, flags = parser.parse_known_args()
    for task in arguments.tasks:
        runs = [measure(task, seed, arguments, flags) for seed in range(arguments.splits)]
        means = (f"{name} {statistics.fmean(run[name] for run in runs):<8.4g}" for name in runs[0])
        print(f"{task:14}", *means, flush=True)


if __name__ == "__main__":
    main()
