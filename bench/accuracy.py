"""Test error of the defaults, beside CatBoost's, LightGBM's and RealMLP-TD's, on 80/20 splits of public tables."""

import argparse
import io
import statistics
import subprocess
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from accuracy_tables import SETS, Table
from program import BUILT_PROGRAM, DATA

# Added to the mistakes on both sides of a ratio, so that 2 against 1 on a small table does not decide the mean.
SPARE_MISTAKES = 10


def by_manyfit(arguments: argparse.Namespace, table: Table, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    """Values or labels or, for the log loss, a frame with each class's probability. So does `by_peer`."""
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        task = "regression" if table.score == "rmse" else "classification"
        for words in (
            ["train", "train.csv", f"--target={table.target}", f"--task={task}", *arguments.flags],
            ["predict", "train.safetensors", "test.csv"],
        ):
            command = [arguments.program.resolve(), *words]
            printed = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    frame = pd.read_csv(io.BytesIO(printed))
    if table.score != "log_loss":
        return frame[table.target]
    return frame.drop(columns=table.target).rename(columns=lambda name: name.removeprefix(f"{table.target}_p_"))


def by_peer(peer: str, table: Table, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    """The peers get medians for missing numbers, and text as categories."""
    x = pd.concat([train, test]).drop(columns=table.target)
    for name in x:
        is_number = pd.api.types.is_numeric_dtype(x[name])
        x[name] = x[name].fillna(train[name].median()) if is_number else x[name].fillna("missing").astype("category")
    x.columns = [f"x{number}" for number in range(x.shape[1])]
    kind = "Regressor" if table.score == "rmse" else "Classifier"
    if peer == "lightgbm":
        model = getattr(import_module("lightgbm"), f"LGBM{kind}")(verbose=-1, random_state=0)
    elif peer == "catboost":
        model = getattr(import_module("catboost"), f"CatBoost{kind}")(
            verbose=0, random_seed=0, allow_writing_files=False, cat_features=list(x.select_dtypes("category"))
        )
    else:
        model = getattr(import_module("pytabkit"), f"RealMLP_TD_{kind}")(device="cpu", random_state=0)
    model.fit(x[: len(train)], train[table.target].to_numpy())
    if table.score != "log_loss":
        return model.predict(x[len(train) :])
    return pd.DataFrame(model.predict_proba(x[len(train) :]), columns=[str(label) for label in model.classes_])


def error_of(guess: Any, truth: Any, table: Table) -> float:
    if table.score == "log_loss":
        chances = [guess.at[row, str(label)] for row, label in enumerate(truth)]
        return float(-np.log(np.maximum(chances, 1e-15)).mean())
    guess = np.ravel(guess)
    return float(np.mean(guess != truth) if table.score == "wrong" else np.sqrt(np.mean((guess - truth) ** 2)))


def measure(who: str, table: Table, arguments: argparse.Namespace) -> tuple[float, float, float]:
    """The error, what is added to it in a ratio, and the seconds: each the mean over the splits."""
    errors = []
    start = time.perf_counter()
    for seed in range(arguments.splits):
        train, test = table.split(arguments.folder, seed)
        guess = by_manyfit(arguments, table, train, test) if who == "manyfit" else by_peer(who, table, train, test)
        errors.append(error_of(guess, test[table.target].to_numpy(), table))
    seconds = (time.perf_counter() - start) / arguments.splits
    return statistics.fmean(errors), SPARE_MISTAKES / len(test) if table.score == "wrong" else 0, seconds


def compare(tables: dict[str, Table], arguments: argparse.Namespace) -> None:
    ratios: dict[str, list[float]] = {peer: [] for peer in arguments.peers.split(",") if peer}
    for name, table in tables.items():
        ours, spare, seconds = measure("manyfit", table, arguments)
        line = f"{name:13} manyfit {ours:9.5g} in {seconds:5.1f} s"
        for peer, own in ratios.items():
            theirs, _, seconds = measure(peer, table, arguments)
            own.append((ours + spare) / (theirs + spare))
            line += f"   {peer} {theirs:9.5g} in {seconds:5.1f} s"
        print(line, flush=True)
    for peer, own in ratios.items():
        print(f"The geometric mean of manyfit's error over {peer}'s: {statistics.geometric_mean(own):.3f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, as --NAME=VALUE, go to `manyfit train`.")
    parser.add_argument("tables", nargs="*", default=list(SETS), help=f"{', '.join(SETS)}, or single tables of those")
    parser.add_argument(
        "--peers", default="catboost", help="catboost, lightgbm or realmlp (install pytabkit), with commas"
    )
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=DATA)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments, flags = parser.parse_known_args()
    arguments.flags = flags
    warnings.simplefilter("ignore")
    for set_name, tables in SETS.items():
        wanted = {name: table for name, table in tables.items() if {name, set_name} & set(arguments.tables)}
        if wanted:
            compare(wanted, arguments)


if __name__ == "__main__":
    main()
