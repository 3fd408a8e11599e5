import os
from pathlib import Path

PROGRAM = Path(os.environ["MANYFIT_BUILD"]) / "bin/manyfit"
HOUSES = Path(__file__).resolve().parents[2] / "examples/data/houses.csv"
TRAIN = f"'{PROGRAM}' train '{HOUSES}' --target price --recipe plain --hidden 8 "
