"""Times prediction from C++ beside ONNX Runtime on the exported model: a large batch, and one row at a time."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from measurement import CORES, print_table
from program import BUILT_PROGRAM
from workloads import WORKLOADS, Workload

CLASSES = replace(WORKLOADS["small"], members=32)
VALUES = replace(CLASSES, loss="mse", outputs=1)
CASES = {
    "plain-classes": ("plain", CLASSES),
    "plain-values": ("plain", VALUES),
    "tuned-classes": ("tuned", replace(CLASSES, members=8)),
    "tuned-values": ("tuned", replace(VALUES, members=8)),
    "tiny": ("plain", WORKLOADS["tiny"]),
    "medium": ("plain", WORKLOADS["medium"]),
}
PIECES = (32, 128, 512, 2048)
"""ONNX Runtime takes the batch in pieces of whichever of these sizes is fastest."""
CALLS_FOR_ONE_ROW = 400


@dataclass(frozen=True)
class Times:
    batch_seconds: float
    row_seconds: float


def prepare(program: Path, recipe: str, workload: Workload, rows: int, folder: Path) -> NDArray[np.float32]:
    """Leaves the model in both forms and the new rows in `folder`, and returns those rows."""
    for name, values in zip("xy", workload.data(), strict=True):
        np.save(folder / f"{name}.npy", values)
    new = np.random.default_rng(1).standard_normal((rows, workload.inputs), dtype=np.float32)
    np.save(folder / "new.npy", new)
    flags = [f"--recipe={recipe}", f"--members={workload.members}", f"--loss={workload.loss}", "--epochs=1"]
    if recipe == "plain":
        flags.append(f"--hidden={','.join(map(str, workload.hidden))}")
    for command in (["train", "x.npy", "--labels=y.npy", *flags], ["export", "x.safetensors", "--out=x.onnx"]):
        subprocess.run([program, *command, "--quiet"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return new


def time_manyfit(timer: Path, folder: Path, threads: int, repeats: int) -> Times:
    command = [str(timer), "x.safetensors", "new.npy", str(threads), str(repeats)]
    return Times(**json.loads(subprocess.check_output(command, cwd=folder)))


def time_onnx(folder: Path, x: NDArray[np.float32], threads: int, repeats: int) -> Times:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session: Any = onnxruntime.InferenceSession(folder / "x.onnx", options, providers=["CPUExecutionProvider"])

    def seconds(rows: NDArray[np.float32], piece: int) -> float:
        start = time.perf_counter()
        for first in range(0, len(rows), piece):
            session.run(None, {"x": rows[first : first + piece]})
        return time.perf_counter() - start

    best = min(PIECES, key=lambda piece: min(seconds(x[: 2 * max(PIECES)], piece) for _ in range(3)))
    return Times(
        statistics.median(seconds(x, best) for _ in range(repeats)),
        statistics.median(seconds(x[call % len(x)][None], 1) for call in range(CALLS_FOR_ONE_ROW * repeats)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run prediction", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"some of {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, default=32768, help="in the batch")
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs, of which the median counts")
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"choose cases from {', '.join(CASES)}")
    if min(arguments.rows, arguments.threads, arguments.repeats) < 1:
        parser.error("--rows, --threads and --repeats must be 1 or more")

    program = arguments.program.resolve()
    build = ["cmake", "--build", program.parents[1], "--target", "prediction_timer"]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)

    print(f"{arguments.rows:,} rows, {arguments.threads} threads, ONNX Runtime {onnxruntime.__version__}")
    table = [["", "members", "rows/s", "ONNX Runtime", "manyfit's lead", "one row", "ONNX Runtime"]]
    for case in arguments.cases:
        recipe, workload = CASES[case]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            x = prepare(program, recipe, workload, arguments.rows, folder)
            ours = time_manyfit(program.with_name("prediction_timer"), folder, arguments.threads, arguments.repeats)
            theirs = time_onnx(folder, x, arguments.threads, arguments.repeats)
        rates = (f"{len(x) / times.batch_seconds:,.0f}" for times in (ours, theirs))
        delays = (f"{1e6 * times.row_seconds:,.0f} µs" for times in (ours, theirs))
        table.append(
            [case, str(workload.members), *rates, f"{theirs.batch_seconds / ours.batch_seconds:.2f}x", *delays]
        )
    print_table(table)


if __name__ == "__main__":
    main()
