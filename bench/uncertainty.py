"""The tuned recipe with the Gaussian loss on the sets of the deep-ensembles paper, and its intervals' coverage."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from program import BUILT_PROGRAM, DATA

SETS = DATA / "uci"
# RMSE and NLL in Table 1 of Lakshminarayanan, Pritzel and Blundell 2017.
PAPER = {
    "concrete": (6.03, 3.06),
    "energy": (2.09, 1.38),
    "kin8nm": (0.09, -1.20),
    "power-plant": (4.11, 2.79),
    "wine-quality-red": (0.64, 0.94),
    "yacht": (1.58, 1.18),
}


def test_metrics(program: Path, lines: list[str], test_rows: set[int], flags: list[str]) -> dict[str, float]:
    header, *rows = lines
    with tempfile.TemporaryDirectory() as folder:
        for name, wanted in (("train", False), ("test", True)):
            own = [row for number, row in enumerate(rows) if (number in test_rows) == wanted]
            Path(folder, f"{name}.csv").write_text("\n".join([header, *own]))
        target = f"--target={header.split(',')[-1]}"
        command = [str(program), "train", "train.csv", target, "--test=test.csv", "--loss=gaussian", "--json", *flags]
        result = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    metrics: dict[str, float] = json.loads(result.stdout)["metrics"]["test"]
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `manyfit train`.")
    parser.add_argument("sets", nargs="*", default=list(PAPER))
    parser.add_argument("--folder", type=Path, default=SETS, help="has NAME/data.csv and NAME/test_rows.txt")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments, flags = parser.parse_known_args()
    print(f"{'':17} {'RMSE':>7} {'paper':>7} {'NLL':>7} {'paper':>7} {'coverage':>9}")
    for name in arguments.sets:
        lines = (arguments.folder / name / "data.csv").read_text().splitlines()
        splits = (arguments.folder / name / "test_rows.txt").read_text().splitlines()[: arguments.splits]
        each = [
            test_metrics(arguments.program.resolve(), lines, set(map(int, split.split())), flags) for split in splits
        ]
        rmse, nll, coverage = (statistics.fmean(own[metric] for own in each) for metric in ("rmse", "nll", "coverage"))
        print(
            f"{name:17} {rmse:7.3f} {PAPER[name][0]:7.2f} {nll:7.3f} {PAPER[name][1]:7.2f} {coverage:9.1%}", flush=True
        )


if __name__ == "__main__":
    main()
