"""A table from outside the project, whose names and classes are markup."""

import os
from pathlib import Path

from viewers import DESKTOP, open_reports, plots, run_notebooks, skip

DATA = Path(os.environ.get("MANYFIT_DATA") or Path(__file__).resolve().parents[4] / "shared/data")
TABLE = DATA.parent / "inputs/markup_in_text.csv"


def test_it_stays_text(gallery):
    if not TABLE.exists():
        skip(f"there is no {TABLE}")
    gallery.run("train", TABLE, "--target", "y", "--epochs", "5", "--out", "markup.safetensors")
    report = open_reports([gallery.export("markup", ".html")])["markup", DESKTOP]
    assert "script" not in report["tags"]
    for text in ("<script>alert(1)</script>", "b */ #error", "it's <b>", "=1+2"):
        assert text in report["text"]
    assert plots(run_notebooks([gallery.export("markup", ".ipynb")])["markup"]) == 3
