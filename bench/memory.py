"""Checks the fused engine's peak memory against its bound, and fails if any workload passes it.

The bound is 1.3 times the data and the members' weights, best weights and two Adam moments, plus 50 MB. Images of
bytes count as one byte for each value.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from math import prod
from pathlib import Path

import numpy as np

from measurement import print_table
from program import BUILT_PROGRAM, Cost, cost_of, train, write_data
from workloads import Workload, parse_workload

MEGABYTE = 1e6
MANY_MEMBERS = "tiny:members=100000:rows=256:epochs=2"
LARGE_MEMBERS = "medium:members=128:rows=1024:epochs=2"
LARGE_TABLE = "small:members=4:rows=2000000:epochs=1"
MANY_ROW_ORDERS = "tiny:members=128:rows=512000:epochs=1"
IMAGES = "images"
IMAGES_SHAPE = (100_000, 3, 32, 32)
IMAGES_NETWORK = "conv(8,3,2) relu maxpool(4) flatten"


def needed_bytes(workload: Workload) -> int:
    targets = workload.outputs if workload.loss == "mse" else 1
    return 4 * (workload.rows * (workload.inputs + targets) + 4 * workload.members * workload.parameters)


def measure(program: Path, workload: Workload) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as process:  # here the arrays would count towards the program's peak
            process.submit(write_data, workload, Path(folder)).result()
        keeps_best_weights = ["--valid=0.1", "--patience=10"]
        return train(program, workload, Path(folder), ["--devices=cpu", "--engine=fused", *keeps_best_weights])


def write_images(folder: Path) -> None:
    rng = np.random.default_rng(0)
    np.save(folder / "x.npy", rng.integers(0, 256, IMAGES_SHAPE, np.uint8))
    np.save(folder / "y.npy", rng.integers(0, 10, IMAGES_SHAPE[0]))


def measure_images(program: Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as process:
            process.submit(write_images, Path(folder)).result()
        files = [f"{folder}/x.npy", f"--labels={folder}/y.npy", f"--out={folder}/model.safetensors"]
        flags = [f"--network={IMAGES_NETWORK}", "--task=classification", "--folds=2", "--epochs=1", "--devices=cpu"]
        return cost_of([str(program), "train", *files, *flags, "--quiet"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run memory", description=__doc__)
    defaults = [MANY_MEMBERS, LARGE_MEMBERS, LARGE_TABLE, MANY_ROW_ORDERS, IMAGES]
    parser.add_argument("workloads", nargs="*", default=defaults, help=f"as for `bench/run speed`, or {IMAGES}")
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    try:
        workloads = [None if text == IMAGES else parse_workload(text) for text in arguments.workloads]
    except ValueError as error:
        parser.error(str(error))

    rows = [["workload", "time", "needed", "bound", "peak", ""]]
    all_within = True
    for workload in workloads:
        cost = measure(arguments.program, workload) if workload else measure_images(arguments.program)
        needed = needed_bytes(workload) if workload else prod(IMAGES_SHAPE)
        bound = 1.3 * needed + 50 * MEGABYTE
        within = cost.peak_bytes <= bound
        all_within &= within
        sizes = [f"{size / MEGABYTE:,.0f} MB" for size in (needed, bound, cost.peak_bytes)]
        rows.append(
            [workload.name if workload else IMAGES, f"{cost.seconds:.1f} s", *sizes, "within" if within else "OVER"]
        )
    print_table(rows)
    return 0 if all_within else 1


if __name__ == "__main__":
    sys.exit(main())
