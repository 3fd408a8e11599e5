"""Times `train --per` on many small groups against as many members on the table of one group, from start to exit."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from measurement import print_table
from program import BUILT_PROGRAM, cost_of

ROWS, FEATURES = 300, 8
JOBS = {  # the members of each group, and the flags
    "tuned": (1, []),
    "tuned-short": (8, ["--hidden=32,32", "--epochs=16"]),
    "plain": (1, ["--recipe=plain"]),
    "plain-short": (1, ["--recipe=plain", "--epochs=20"]),
}


def write_tables(folder: Path, groups: int) -> None:
    """Each group has slopes of its own."""
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(groups), ROWS))
    x = rng.standard_normal((len(group), FEATURES))
    y = (x * rng.standard_normal((groups, FEATURES))[group]).sum(1) + 0.1 * rng.standard_normal(len(group))
    table = np.column_stack([group, x, y])
    header = ",".join(["store", *(f"x{i}" for i in range(FEATURES)), "y"])
    for name, rows in (("all", table), ("one", table[group == 0])):
        np.savetxt(folder / f"{name}.csv", rows, "%.6g", ",", header=header, comments="")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run groups", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--groups", type=int, default=1000)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    if not set(arguments.jobs) <= set(JOBS):
        parser.error(f"the jobs are {', '.join(JOBS)}")

    rows = [["job", "members", "--per, CPU s", "one table, CPU s", "ratio", "by the clock"]]
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), arguments.groups)
        train = [str(arguments.program), "train", "--target=y", "--quiet", f"--out={folder}/model.safetensors"]
        for job in arguments.jobs:
            each, flags = JOBS[job]
            members = each * arguments.groups
            own = cost_of([*train, f"{folder}/all.csv", "--per=store", f"--members={each}", *flags])
            one = cost_of([*train, f"{folder}/one.csv", "--ignore=store", f"--members={members}", *flags])
            figures = own.cpu_seconds, one.cpu_seconds, own.cpu_seconds / one.cpu_seconds, own.seconds / one.seconds
            rows.append([job, str(members), *(f"{figure:.2f}" for figure in figures)])
    print_table(rows)


if __name__ == "__main__":
    main()
