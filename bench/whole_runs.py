"""Times whole commands: the quick start, the default recipe, a long run's epochs, and jobs ten times the size."""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measurement import print_table
from program import BUILT_PROGRAM, DATA, cost_of, train, write_data
from workloads import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 3
KERNELS = re.compile(r"manyfit::cpu::(baseline|avx2|avx512|neon)::")


def median_seconds(command: list[str]) -> float:
    return statistics.median(cost_of(command).seconds for _ in range(REPEATS))


def quick_start(program: Path, folder: Path) -> None:
    model, data = f"{folder}/houses.safetensors", ROOT / "examples/data"
    training = ["train", f"{data}/houses.csv", "--target=price", "--test=0.2", f"--out={model}", "--quiet"]
    for words in (training, ["predict", model, f"{data}/new_houses.csv"]):
        print(f"{words[0]}: {median_seconds([str(program), *words]):.2f} s")


def training_flop(model: Path, record: dict[str, object]) -> float:
    """Of the dense layers' three products, in training steps alone."""
    with model.open("rb") as file:
        tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    shapes = [one["shape"] for name, one in tensors.items() if re.fullmatch(r"stack0\.layers\.\d+\.weight", name)]
    members, rows = record["members"], record["rows"]
    assert isinstance(members, list)
    rows_seen = sum(member["epochs"] * (rows - member["valid_rows"]) for member in members)
    return float(6 * rows_seen * sum(outputs * inputs for _, outputs, inputs in shapes))


def defaults(program: Path, folder: Path) -> None:
    table, model = DATA / "tables/california_housing.csv", folder / "defaults.safetensors"
    if not table.exists():
        print(f"Skipped, for want of {table}")
        return
    command = [str(program), "train", str(table), "--target=median_house_value", f"--out={model}", "--quiet"]
    print(f"{median_seconds(command):.2f} s for the mix")
    command.append("--members=8")
    seconds = median_seconds(command)
    record = json.loads(subprocess.check_output([str(program), "inspect", str(model), "--json"]))
    print(f"{seconds:.2f} s for eight alike members, at {training_flop(model, record) / seconds / 1e9:.0f} GFLOP/s")
    if shutil.which("perf"):
        samples = f"{folder}/perf.data"
        subprocess.run(["perf", "record", "-q", "-F1000", "-o", samples, *command], check=True, capture_output=True)
        symbols = subprocess.check_output(["perf", "script", "-i", samples, "-F", "ip,sym"], text=True).splitlines()
        print(
            f"{sum(bool(KERNELS.search(one)) for one in symbols) / len(symbols):.1%} of its samples are in the kernels"
        )


def step_seconds(program: Path, workload: Workload, folder: Path, *flags: str) -> float:
    write_data(workload, folder)
    spans = [
        train(program, workload, folder, flags).seconds - train(program, workload, folder, ["--epochs=0"]).seconds
        for _ in range(REPEATS)
    ]
    return statistics.median(spans) / workload.steps


def late_epochs(program: Path, folder: Path) -> None:
    """A high rate kills units, and weight decay then takes their weights and moments down to subnormal sizes."""
    rows = [["epochs", "microseconds a step"]]
    for epochs in (100, 1000):
        workload = replace(WORKLOADS["small"], members=2, epochs=epochs)
        seconds = step_seconds(program, workload, folder, "--lr=0.03", "--weight-decay=0.01")
        rows.append([str(epochs), f"{seconds * 1e6:.1f}"])
    print_table(rows)


def scaling(program: Path, folder: Path) -> None:
    sizes = ("members", "rows", "epochs")
    rows = [["time of a step, with ten times the", *sizes]]
    for base in WORKLOADS.values():
        usual = step_seconds(program, base, folder)
        larger = [replace(base, **{size: 10 * getattr(base, size)}) for size in sizes]
        rows.append([base.name, *(f"{step_seconds(program, one, folder) / usual:.2f}x" for one in larger)])
    print_table(rows)


STAGES: dict[str, Callable[[Path, Path], None]] = {
    stage.__name__.replace("_", "-"): stage for stage in (quick_start, defaults, late_epochs, scaling)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run whole_runs", description=__doc__)
    parser.add_argument("stages", nargs="*", default=list(STAGES), help=", ".join(STAGES))
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    if not set(arguments.stages) <= set(STAGES):
        parser.error(f"the stages are {', '.join(STAGES)}")
    for name in arguments.stages:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            STAGES[name](arguments.program, Path(folder))


if __name__ == "__main__":
    main()
