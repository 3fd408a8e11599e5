from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOUSES = ROOT / "examples/data/houses.csv"

SMALL = {"members": 4, "recipe": "plain", "hidden": [16], "lr": 0.02, "epochs": 20}
SMALL_FLAGS = ["--members=4", "--recipe=plain", "--hidden=16", "--lr=0.02", "--epochs=20"]
