"""Times fit from Python beside the command, on the same work, and checks that both make the same model."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import manyfit
from measurement import CORES, print_table
from program import BUILT_PROGRAM, train, write_data
from workloads import LEARNING_RATE, WORKLOADS, Workload, parse_workload

MOST_OVERHEAD = 0.05


def estimator_for(workload: Workload) -> manyfit.EnsembleRegressor | manyfit.EnsembleClassifier:
    kind = manyfit.EnsembleRegressor if workload.loss == "mse" else manyfit.EnsembleClassifier
    return kind(
        recipe="plain",
        scale="none",
        lr=LEARNING_RATE,
        hidden=workload.hidden,
        members=workload.members,
        batch_size=workload.batch_size,
        epochs=workload.epochs,
        quiet=True,
    )


def compare(workload: Workload, repeats: int) -> None:
    """Both go from .npy files to a model file, in turns. Python's imports are not counted."""
    model = estimator_for(workload)
    seconds: dict[str, list[float]] = {"command": [], "Python": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(workload, folder)
        for _ in range(repeats):
            seconds["command"].append(train(BUILT_PROGRAM, workload, folder, []).seconds)
            start = time.perf_counter()
            model.fit(np.load(folder / "x.npy"), np.load(folder / "y.npy")).save(folder / "python.safetensors")
            seconds["Python"].append(time.perf_counter() - start)
        if not manyfit.load(folder / "model.safetensors").members_.equals(model.members_):
            raise SystemExit("The two models differ, so the times cannot be compared.")

    print(f"\n{workload.name}: {workload.members} members, {workload.epochs} epochs, {CORES} cores, {repeats} runs")
    figures = (statistics.median, min, max)
    rows = [[who, *(f"{figure(own):.3f} s" for figure in figures)] for who, own in seconds.items()]
    print_table([["", "median", "least", "most"], *rows])
    overhead = statistics.median(seconds["Python"]) / statistics.median(seconds["command"]) - 1
    print(f"Python takes {overhead:+.1%}: {'within' if overhead <= MOST_OVERHEAD else 'over'} {MOST_OVERHEAD:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run python", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["small"], help=f"{', '.join(WORKLOADS)}, as for speed")
    parser.add_argument("--repeats", type=int, default=9, help="timed runs of each, of which the median counts")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    try:
        workloads = [parse_workload(text) for text in arguments.workloads]
    except ValueError as error:
        parser.error(str(error))
    for workload in workloads:
        compare(workload, arguments.repeats)


if __name__ == "__main__":
    main()
