"""Notebooks of every kind of model, run with the Python package."""

import shutil

import pytest
from gallery import HOSTILE_TARGET
from viewers import outputs, plots, printed, run_notebooks

PLOTS = {
    "tested": 3,
    "untrained": 2,
    "counts": 3,
    "multi_label": 3,
    "many_targets": 3,
    "pbt": 3,
    "merged_blind": 2,
    "read_oddly": 3,
    "hostile_classes": 3,
    "hostile_numbers": 3,
}


@pytest.fixture(scope="module")
def notebooks(gallery, tmp_path_factory):
    files = [gallery.export(name, ".ipynb") for name in PLOTS]
    (gallery.folder / "below").mkdir()
    gallery.run("export", gallery.model("tuned").name, "--out", "below/below.ipynb")
    away = tmp_path_factory.mktemp("away")
    shutil.copy(gallery.model("alone"), away)
    moved = shutil.move(gallery.export("alone", ".ipynb"), away / "moved.ipynb")
    return run_notebooks([*files, gallery.folder / "below/below.ipynb", moved])


@pytest.mark.parametrize("name", PLOTS)
def test_it_draws_its_plots_without_a_warning(notebooks, name):
    assert plots(notebooks[name]) == PLOTS[name]
    assert [output for output in outputs(notebooks[name]) if output.get("name") == "stderr"] == []
    assert "manyfit" in printed(notebooks[name][-1:])


def test_it_finds_its_files_from_its_own_folder(notebooks):
    assert plots(notebooks["below"]) == 3
    assert "8 of 8 members predict 'y'" in printed(notebooks["below"])


def test_it_runs_without_the_table(notebooks):
    assert plots(notebooks["moved"]) == 2
    assert "Set DATA" in printed(notebooks["moved"])


def test_names_stay_text(notebooks):
    cells = notebooks["hostile_classes"]
    assert repr(HOSTILE_TARGET) in printed(cells)
    rendered = [cell.source for cell in cells if cell.cell_type != "code"]
    rendered += [output.data.get("text/html", "") for output in outputs(cells) if "data" in output]
    assert not [text for text in rendered if "alert" in text or "$" in text]
