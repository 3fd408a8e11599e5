"""Times sweeps from start to exit: mixed shapes, halving against random search, scikit-learn, and scheduling alone."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from measurement import CORES, print_table
from program import BUILT_PROGRAM, DATA

KIN8NM = DATA / "uci/kin8nm/data.csv"
EPOCHS = 81
SEARCH = f"--trials 81 --epochs {EPOCHS} --vary lr=log:1e-4:3e-2 --vary width=log:16:128 --vary depth=1:3"


class Bench:
    def __init__(self, program: Path, table: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.rows = np.loadtxt(table, delimiter=",", skiprows=1, dtype=np.float32)
        self.save("all", self.rows)
        self.save("few", self.rows[:100])

    def save(self, name: str, rows: Any) -> None:
        np.save(self.folder / f"{name}.npy", np.ascontiguousarray(rows[:, :-1]))
        np.save(self.folder / f"{name}_y.npy", rows[:, -1])

    def run(self, command: str, flags: str, data: str = "all") -> tuple[float, Any]:
        files = [f"{data}.npy", f"--labels={data}_y.npy"]
        words = [str(self.program.resolve()), command, *files, "--recipe=plain", "--devices=cpu", "--valid=0.2"]
        start = time.perf_counter()
        printed = subprocess.check_output([*words, "--json", "--quiet", *flags.split()], cwd=self.folder)
        return time.perf_counter() - start, json.loads(printed)

    def mixed(self) -> None:
        """A uniform stack has four members for each core, and its start-up is taken out. The sweep's is not."""
        rows = [["256 trials of", "sweep", "uniform stacks", "ratio"]]
        for widths in ("16/32/64/128", "log:16:128"):
            space = f"--vary width={widths} --vary depth=1:3 --vary lr=log:1e-4:1e-2"
            seconds, result = self.run("sweep", f"--trials 256 --epochs 10 {space}")
            shapes = Counter(",".join(map(str, member["settings"]["hidden"])) for member in result["members"])
            uniform = 0.0
            for hidden, count in shapes.items():
                stack = f"--hidden {hidden} -n {4 * CORES} --epochs"
                spent = self.run("train", f"{stack} 10")[0] - self.run("train", f"{stack} 0")[0]
                uniform += spent * count / (4 * CORES)
            rows.append([f"{len(shapes)} shapes", f"{seconds:.2f} s", f"{uniform:.2f} s", f"{seconds / uniform:.2f}"])
        print_table(rows)

    def halving(self) -> None:
        rows = [["seed", "random", "halving", "sooner", "random's test rmse", "halving's", "ratio"]]
        for seed in range(3):
            runs = [self.run("sweep", f"{SEARCH} --test 0.1 --seed {seed} --search {s}") for s in ("random", "halving")]
            (slow, slow_error), (quick, quick_error) = ((t, result["metrics"]["test"]["rmse"]) for t, result in runs)
            times = [f"{slow:.2f} s", f"{quick:.2f} s", f"{slow / quick:.1f}x"]
            errors = [f"{slow_error:.5f}", f"{quick_error:.5f}", f"{quick_error / slow_error:.3f}"]
            rows.append([str(seed), *times, *errors])
        print_table(rows)

    def sklearn(self) -> None:
        """The same trials, epochs and batch size in float32, with a process for each core and no refit."""
        from sklearn.model_selection import GridSearchCV, ShuffleSplit
        from sklearn.neural_network import MLPRegressor

        seconds, result = self.run("sweep", f"{SEARCH} --keep best")
        grid = [
            {"hidden_layer_sizes": [member["settings"]["hidden"]], "learning_rate_init": [member["settings"]["lr"]]}
            for member in result["members"]
        ]
        network = MLPRegressor(alpha=0, batch_size=64, max_iter=EPOCHS, n_iter_no_change=EPOCHS, random_state=0)
        held_out = ShuffleSplit(1, test_size=0.2, random_state=0)
        search = GridSearchCV(
            network, grid, scoring="neg_root_mean_squared_error", n_jobs=CORES, cv=held_out, refit=False
        )
        scaled = (self.rows - self.rows.mean(0)) / self.rows.std(0)
        warnings.simplefilter("ignore")  # of reaching max_iter, as every trial is meant to
        start = time.perf_counter()
        search.fit(scaled[:, :-1], scaled[:, -1])
        theirs = time.perf_counter() - start
        their_error = -search.best_score_ * self.rows[:, -1].std()
        print_table(
            [
                ["81 random trials", "time", "manyfit's lead", "best validation rmse"],
                ["manyfit", f"{seconds:.1f} s", "", f"{result['trials'][0]['score']:.5f}"],
                ["scikit-learn", f"{theirs:.1f} s", f"{theirs / seconds:.1f}x", f"{their_error:.5f}"],
            ]
        )

    def overhead(self) -> None:
        rows = [["100 one-epoch trials on 100 rows", "time"]]
        for label, shapes in {"one shape": "", "mixed shapes": "--vary width=16:128 --vary depth=1:3"}.items():
            flags = f"--trials 100 --epochs 1 --vary lr=log:1e-4:1e-1 {shapes}"
            rows.append([label, f"{statistics.median(self.run('sweep', flags, 'few')[0] for _ in range(5)):.3f} s"])
        print_table(rows)


def main() -> None:
    stages = ["mixed", "halving", "sklearn", "overhead"]
    parser = argparse.ArgumentParser(prog="bench/run sweep", description=__doc__)
    parser.add_argument("stages", nargs="*", default=stages, help=", ".join(stages))
    parser.add_argument("--table", type=Path, default=KIN8NM, help="a CSV of numbers with a header; the target is last")
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    if not set(arguments.stages) <= set(stages):
        parser.error(f"the stages are {', '.join(stages)}")
    if not arguments.table.is_file():
        parser.error(f"there is no {arguments.table}: name a table with --table")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.program, arguments.table, Path(folder))
        for stage in arguments.stages:
            getattr(bench, stage)()
            print()


if __name__ == "__main__":
    main()
