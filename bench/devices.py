"""Two one-thread MPI ranks against one, and the peak memory of four ranks that each read one of four files."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measurement import print_table
from program import BUILT_PROGRAM, train_command, write_data
from reading import MEGABYTE, write_table
from workloads import parse_workload

ANY_USER = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def on_ranks(ranks: int, command: list[str]) -> str:
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
    return subprocess.check_output([*launcher, *command], env=os.environ | ANY_USER, text=True)


def time_ranks(program: Path, name: str, split: str, repeats: int) -> list[str]:
    """A run of no epochs takes out starting, reading and saving. Each repeat times one rank and then two."""
    workload = parse_workload(name)
    with tempfile.TemporaryDirectory() as folder:
        write_data(workload, Path(folder))

        def seconds(ranks: int, epochs: int) -> float:
            flags = ["--devices=cpu", "--threads=1", f"--split={split}", f"--epochs={epochs}"]
            start = time.perf_counter()
            on_ranks(ranks, train_command(program, workload, Path(folder), flags))
            return time.perf_counter() - start

        runs = [[seconds(ranks, 3 * workload.epochs) - seconds(ranks, 0) for ranks in (1, 2)] for _ in range(repeats)]
    times = [f"{statistics.median(column):.2f} s" for column in zip(*runs, strict=True)]
    return [name, split, *times, f"{statistics.median(one / two for one, two in runs):.2f}x"]


def peaks(program: Path, rows: int, columns: int) -> list[list[str]]:
    table = [["recipe", "one process", "the largest of four ranks", "share"]]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{part}.csv" for part in range(4)]
        with ProcessPoolExecutor(1) as process:
            for file in files:
                process.submit(write_table, Path(file), rows // 4, columns, "%.6f").result()
        for recipe in ("plain", "tuned"):
            command = [
                *(sys.executable, "-c", PRINT_PEAK, str(program), "train", *files, "--target=y", f"--recipe={recipe}"),
                *("-n2", "--hidden=16", "--periodic=0", "--epochs=1", "--batch-size=2048", "--split=data"),
                *("--devices=cpu", "--quiet", f"--out={folder}/model"),
            ]
            one, four = (1024 * max(map(int, on_ranks(ranks, command).split())) for ranks in (1, 4))
            table.append([recipe, f"{one / MEGABYTE:,.0f} MB", f"{four / MEGABYTE:,.0f} MB", f"{four / one:.0%}"])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run devices", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["medium:batch_size=2048"], help="as for `bench/run speed`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the four files together; 0 leaves memory out")
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    table = [["workload", "split", "one rank", "two ranks", "gain"]]
    for name in arguments.workloads:
        table += [time_ranks(arguments.program, name, split, arguments.repeats) for split in ("members", "data")]
    print_table(table)
    if arguments.rows > 0:
        print_table(peaks(arguments.program, arguments.rows, arguments.columns))


if __name__ == "__main__":
    main()
