"""Times the reading of a numeric CSV beside pandas.read_csv, and measures the peak memory of training on it.

With --parquet it does the same for that table in Parquet, beside pandas.read_parquet.

manyfit's time is the whole of `manyfit inspect`, which also starts the program and summarises each column.
pandas's is the call alone. Each is the best of several runs, taken in turn, with the file in the page cache.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from measurement import CORES, print_table
from program import BUILT_PROGRAM, cost_of

MEGABYTE = 1e6
DISTINCT_ROWS = 50_000
MEMORY_BOUND = 2.5
ARROW_BYTES = 100e6  # its code and its buffers, whatever the count of rows


def write_table(path: Path, rows: int, columns: int, number_format: str) -> None:
    """Normal deviates. One block of rows repeats, because formatting takes far longer than parsing."""
    values = np.random.default_rng(0).standard_normal((min(rows, DISTINCT_ROWS), columns))
    lines = [",".join(number_format % value for value in row) + "\n" for row in values.tolist()]
    with path.open("w") as file:
        file.write(",".join(f"x{column}" for column in range(1, columns)) + ",y\n")
        for first in range(0, rows, len(lines)):
            file.write("".join(lines[: rows - first]))
        file.flush()
        os.fsync(file.fileno())


def write_parquet(path: Path, csv: Path, kind: str) -> None:
    """Without dictionaries, which would profit from the block that repeats."""
    import pandas as pd

    pd.read_csv(csv, dtype=kind).to_parquet(path, use_dictionary=False)


def time_pandas(path: Path) -> tuple[float, str]:
    import pandas as pd  # only in the child, whose memory the program does not inherit

    start = time.perf_counter()
    frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    seconds = time.perf_counter() - start
    del frame
    return seconds, pd.__version__


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run reading", description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[500_000, 5_000_000])
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--format", default="%.6f", help="how each number is written; %%.17g keeps every digit")
    parser.add_argument("--parquet", choices=["float32", "float64"], help="store the numbers so, in Parquet")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()

    table = [["rows", "file", "manyfit", "pandas", "ratio", "float32 table", "peak in training", "ratio"]]
    all_within = True
    version = ""
    for rows in arguments.rows:
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as child:
            path = Path(folder) / "table.csv"
            child.submit(write_table, path, rows, arguments.columns, arguments.format).result()
            if arguments.parquet:
                path, csv = path.with_suffix(".parquet"), path
                child.submit(write_parquet, path, csv, arguments.parquet).result()
            ours = theirs = float("inf")
            for _ in range(arguments.repeats):
                ours = min(ours, cost_of([str(arguments.program), "inspect", str(path)]).seconds)
                seconds, version = child.submit(time_pandas, path).result()
                theirs = min(theirs, seconds)
            training = ["--target=y", "--members=1", "--epochs=0", "--recipe=plain", "--devices=cpu", "--quiet"]
            peak = cost_of([str(arguments.program), "train", str(path), *training, f"--out={folder}/model"]).peak_bytes
            file_bytes = path.stat().st_size
        floats = 4 * rows * arguments.columns
        all_within &= peak <= MEMORY_BOUND * floats + (ARROW_BYTES if arguments.parquet else 0)
        speed = [f"{file_bytes / MEGABYTE:,.0f} MB", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"]
        memory = [f"{floats / MEGABYTE:,.0f} MB", f"{peak / MEGABYTE:,.0f} MB", f"{peak / floats:.2f}x"]
        table.append([f"{rows:,}", *speed, *memory])
    stored = f" and stored in Parquet as {arguments.parquet}" if arguments.parquet else ""
    print(f"{arguments.columns} columns written as {arguments.format}{stored}, {CORES} cores, pandas {version}")
    print_table(table)
    if not all_within:
        print(f"The peak passes its bound of {MEMORY_BOUND} times the float32 table.")
    return 0 if all_within else 1


if __name__ == "__main__":
    sys.exit(main())
