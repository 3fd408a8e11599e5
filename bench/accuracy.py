"""Test error of the defaults, beside LightGBM's and RealMLP-TD's, on 80/20 splits of public tables."""

import argparse
import io
import statistics
import subprocess
import tempfile
import time
import warnings
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from program import BUILT_PROGRAM, DATA

# Added to the mistakes on both sides of a ratio, so that 2 against 1 on a small table does not decide the mean.
SPARE_MISTAKES = 10


@dataclass(frozen=True)
class Table:
    file: str
    target: str
    classes: bool = False
    ignore: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)


TUNED_ON = {
    "california": Table("tables/california_housing.csv", "median_house_value"),
    "bike": Table("tables/bike_hour.csv", "cnt", ignore=("instant", "dteday", "casual", "registered")),
    "wine": Table("tables/winequality-white.csv", "quality", reading={"sep": ";"}),
    "kin8nm": Table("uci/kin8nm/data.csv", "distance"),
    "concrete": Table("uci/concrete/data.csv", "strength"),
    "adult": Table("tables/adult_train.csv", "label", True),
    "digits": Table("tables/digits.csv", "digit", True),
    "titanic": Table("tables/titanic.csv", "Survived", True, ("PassengerId", "Name", "Ticket", "Cabin")),
}
UNSEEN = {
    "abalone": Table("messy/abalone.data", "rings", reading={"names": [*"abcdefgh", "rings"]}),
    "auto-mpg": Table(
        "messy/auto-mpg.data", "mpg", reading={"names": ["mpg", *"abcdefgh"], "sep": r"\s+", "na_values": "?"}
    ),
    "bank": Table("messy/bank_bom.csv", "y", True, reading={"sep": None, "engine": "python", "encoding": "utf-8-sig"}),
    "seoul-bike": Table(
        "messy/seoul_bike_latin1.csv", "Rented Bike Count", ignore=("Date",), reading={"encoding": "latin1"}
    ),
    "penguins": Table("tables/penguins.csv", "body_mass_g"),
    "tickets": Table("tables/titanic.csv", "Fare", ignore=("PassengerId", "Name")),
}
TABLES = TUNED_ON | UNSEEN


def split(table: Table, folder: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = pd.read_csv(folder / table.file, skipinitialspace=True, **table.reading)
    frame = frame.drop(columns=list(table.ignore)).dropna(subset=table.target)
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    return frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]


def by_manyfit(program: Path, table: Table, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        task = "classification" if table.classes else "regression"
        for command in (
            ["train", "train.csv", f"--target={table.target}", f"--task={task}"],
            ["predict", "train.safetensors", "test.csv"],
        ):
            printed = subprocess.run([program, *command], cwd=folder, check=True, capture_output=True).stdout
    return pd.read_csv(io.BytesIO(printed))[table.target]


def by_peer(peer: str, table: Table, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    """The peers get medians for missing numbers, and text as categories."""
    x = pd.concat([train, test]).drop(columns=table.target)
    for name in x:
        is_number = pd.api.types.is_numeric_dtype(x[name])
        x[name] = x[name].fillna(train[name].median()) if is_number else x[name].fillna("missing").astype("category")
    x.columns = [f"x{number}" for number in range(x.shape[1])]
    kind = "Classifier" if table.classes else "Regressor"
    if peer == "lightgbm":
        model = getattr(import_module("lightgbm"), f"LGBM{kind}")(verbose=-1, random_state=0)
    else:
        model = getattr(import_module("pytabkit"), f"RealMLP_TD_{kind}")(device="cpu", random_state=0)
    model.fit(x[: len(train)], train[table.target].to_numpy())
    return model.predict(x[len(train) :])


def measure(who: str, table: Table, arguments: argparse.Namespace) -> tuple[float, float, float]:
    """The error, what is added to it in a ratio, and the seconds: each the mean over the splits."""
    errors = []
    start = time.perf_counter()
    for seed in range(arguments.splits):
        train, test = split(table, arguments.folder, seed)
        guess = (
            by_manyfit(arguments.program.resolve(), table, train, test)
            if who == "manyfit"
            else by_peer(who, table, train, test)
        )
        guess, truth = np.asarray(guess), test[table.target].to_numpy()
        errors.append(np.mean(guess != truth) if table.classes else np.sqrt(np.mean((guess - truth) ** 2)))
    seconds = (time.perf_counter() - start) / arguments.splits
    return statistics.fmean(errors), SPARE_MISTAKES / len(test) if table.classes else 0, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument(
        "--peers", default="lightgbm", help="lightgbm, realmlp (install pytabkit), or both with a comma"
    )
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=DATA)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios: dict[str, list[float]] = {peer: [] for peer in arguments.peers.split(",")}
    for name in arguments.tables:
        ours, spare, seconds = measure("manyfit", TABLES[name], arguments)
        line = f"{name:11} manyfit {ours:9.5g} in {seconds:5.1f} s"
        for peer, own in ratios.items():
            theirs, _, seconds = measure(peer, TABLES[name], arguments)
            own.append((ours + spare) / (theirs + spare))
            line += f"   {peer} {theirs:9.5g} in {seconds:5.1f} s"
        print(line, flush=True)
    for peer, own in ratios.items():
        print(f"The geometric mean of manyfit's error over {peer}'s: {statistics.geometric_mean(own):.3f}")


if __name__ == "__main__":
    main()
