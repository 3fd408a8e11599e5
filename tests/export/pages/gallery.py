"""Models of every kind, trained by the command on generated tables."""

import csv
import math
import os
import random
import subprocess
from pathlib import Path

PROGRAM = Path(os.environ["MANYFIT_BUILD"]) / "bin/manyfit"
MARKUP = "<script>alert(1)</script>"
# Each would do harm somewhere: in HTML, Markdown, mathtext, a shell, Python or a list of columns.
HOSTILE_TARGET = '<img src=x onerror=alert(1)> $\\bad{$ """ it\'s\n`id` $(touch owned), *y*'
HOSTILE_CLASSES = [MARKUP, "$\\frac{$", "_a](b) &amp;", 'say "\\"', "line\nbreak"]
HOSTILE_FILE = '<b>it\'s $HOME `id` "a"\n.csv'
LONG = "a_very_long_name_without_any_place_to_break_it_" * 4
QUICK = ["--recipe", "plain", "--hidden", "12", "--lr", "0.01", "--epochs", "12"]


def write_table(path, columns, rows=400):
    """`columns` makes the other cells of a row from its features a and b, and from some noise."""
    chance = random.Random(1)
    table = []
    for _ in range(rows):
        a, b = chance.uniform(-1, 1), chance.uniform(-1, 1)
        table.append({"a": round(a, 4), "b": round(b, 4), **columns(a, b, chance.gauss(0, 1))})
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)


def one_of(classes, value):
    return classes[min(len(classes) - 1, max(0, int((value + 1) / 2 * len(classes))))]


def write_tables(folder):
    tables = {
        "numbers.csv": lambda a, b, noise: {"y": 250_000 + 90_000 * (a * a - b + 0.2 * noise)},
        "counts.csv": lambda a, b, noise: {"years": 1.5 + b, "y": round((1.5 + b) * math.exp(a + 0.4 * noise))},
        "two.csv": lambda a, b, noise: {"y": "yes" if a + 0.4 * noise > b else "no", "w": 1.5 + a},
        "rare.csv": lambda a, b, noise: {
            "day": f"2021-{1 + int(6 * (b + 1)) % 12:02}-{1 + int(abs(noise) * 99) % 28:02}",
            "gaps": a * b if abs(b) > 0.2 else "",
            "kind": one_of([*HOSTILE_CLASSES, LONG, ""], b),
            "y": "fraud" if a + 0.2 * noise > 0.9 else "ok",
        },
        "labels.csv": lambda a, b, noise: {f"y{i}": int(a * math.cos(i) + 0.3 * noise > b) for i in range(3)},
        "targets.csv": lambda a, b, noise: {f"y{i}": a * math.cos(i) + b + 0.1 * i * noise for i in range(120)},
        "long.csv": lambda a, b, noise: {LONG: one_of([LONG + str(i) for i in range(4)], a), LONG + "x": noise},
        HOSTILE_FILE: lambda a, b, noise: {
            MARKUP: noise,
            HOSTILE_TARGET: one_of(HOSTILE_CLASSES, a + 0.2 * noise),
            "$\\bad{$ <i>": a - b + 0.2 * noise,
        },
    }
    for name, columns in tables.items():
        write_table(folder / name, columns)
    classes = [f"class {i}" for i in range(200)]
    write_table(folder / "many.csv", lambda a, b, noise: {"y": one_of(classes, a**3 + 0.01 * noise)}, rows=3000)
    write_table(folder / "few.csv", lambda a, b, noise: {"y": a - b + 0.2 * noise}, rows=60)
    (folder / "odd.csv").write_text("".join(f"{i % 7},5;{i % 3};{i % 7 + i % 3},25\n" for i in range(50)))


def train(flags, data="numbers.csv", target="y", verb="train"):
    return [verb, data, "--target", target, *QUICK, *flags.split()]


def sweep(flags, data="numbers.csv"):
    return train(flags, data, verb="sweep")


def merge(*parts):
    return ["merge", *(f"{part}.safetensors" for part in parts)]


MODELS = {
    "tuned": ["train", "numbers.csv", "--target", "y", "--hidden", "12", "--epochs", "20"],
    "tested": train("-n 32 --valid 0.2 --test 0.3 --patience 5 --epochs 80 --loss gaussian"),
    "alone": train("-n 1 --epochs 1500"),
    "untrained": train("--epochs 0 --valid 0.2"),
    "diverged": train("--optimizer sgd --lr 0.02/1e6 --bootstrap"),
    "averaged": train("--average 0/0.9 -n 4"),
    "half_patient": train("--patience 0/3 -n 4 --valid 0.3"),
    "quantile": train("--loss quantile --quantiles 0.1,0.25,0.9 --test 0.3"),
    "counts": train("--loss poisson --exposure years --folds 3 -n 12", "counts.csv"),
    "two_classes": train("--weight w --test 0.4 --calibration 0.2", "two.csv"),
    "rare_class": train("--folds 3 -n 3", "rare.csv"),
    "many_classes": train("--valid 0.3 -n 2 --epochs 4", "many.csv"),
    "multi_label": train("--test 0.3", "labels.csv", "y0,y1,y2"),
    "many_targets": train("--test 0.3 -n 2", "targets.csv", ",".join(f"y{i}" for i in range(120))),
    "long_names": train("--test 0.3", "long.csv", LONG),
    "hostile_classes": train(
        "--test 0.3 --missing=-? --missing=it's", HOSTILE_FILE, HOSTILE_TARGET.replace(",", "\\,")
    ),
    "hostile_numbers": train(f"--valid 0.3 --ignore {MARKUP}", HOSTILE_FILE, "$\\bad{$ <i>"),
    "halving": sweep(
        "--vary lr=log:1e-4:1e-1 --vary hidden=4/16/8,8 --vary activation=relu/tanh --vary dropout=0:0.3 "
        "--search halving --trials 40 --epochs 27 --folds 2 --test 0.2"
    ),
    "pbt": sweep("--vary lr=log:1e-4:1e-1 --vary batch_size=16:64 --search pbt --trials 8 --stages 3", "two.csv"),
    "read_oddly": train("--no-header --delimiter ; --decimal , --categorical c2", "odd.csv", "c3"),
    "started": train("--init tested.safetensors --valid numbers.csv --engine stacked"),
    "part": train("-n 3 --first-id 9 --valid 0.2 --epochs 0 --lr 0.03"),
    "first_part": train("-n 3 --valid 0.2"),
    "merged": [*merge("first_part", "part"), "--data", "numbers.csv"],
    "merged_blind": merge("first_part", "part"),
    "crowd": train("-n 10000 --hidden 2 --epochs 10 --valid 0.3 --patience 3", "few.csv"),
    "crowded_sweep": sweep(
        "--trials 10000 --hidden 2 --epochs 2 --vary lr=log:1e-4:1 --vary dropout=0:0.5 --vary beta1=0.5:0.99 "
        "--vary weight_decay=log:1e-5:1 --vary activation=relu/tanh/mish --keep all",
        "few.csv",
    ),
}


class Gallery:
    """A folder of tables, in which each model is trained when it is first needed."""

    def __init__(self, folder):
        self.folder = folder
        write_tables(folder)

    def model(self, name):
        file = self.folder / f"{name}.safetensors"
        if not file.exists():
            for part in MODELS[name]:
                if part.endswith(".safetensors"):
                    self.model(Path(part).stem)
            self.run(*MODELS[name], "--out", file.name)
        return file

    def run(self, *words):
        result = subprocess.run([PROGRAM, *words], cwd=self.folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def export(self, name, extension):
        self.run("export", self.model(name).name, "--out", name + extension)
        return self.folder / (name + extension)

    def explain(self, name):
        """The report with an explanation, on the table of training."""
        self.run("explain", self.model(name).name, MODELS[name][1], "--rows=100", "--out", f"{name}_explained.html")
        return self.folder / f"{name}_explained.html"
