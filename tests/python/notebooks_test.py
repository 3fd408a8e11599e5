"""Runs each example notebook, and leaves it as a page with its plots in the build folder's notebooks/."""

import os
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from common import ROOT

NOTEBOOKS = sorted((ROOT / "examples/notebooks").glob("*.ipynb"))
PEERS = {
    "1_from_loop_to_stack": ["torch", "jax"],
    "3_population": ["optuna"],
    "5_own_loss": ["torch"],
    "6_neural_fields": ["torch"],
    "7_spread_over_seeds": ["torch"],
}


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_all_seven_are_kept_without_outputs():
    assert len(NOTEBOOKS) == 7
    assert not any(outputs_of(nbformat.read(path, 4)) for path in NOTEBOOKS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_plots(path, tmp_path):
    """The notebooks assert what their text claims."""
    if missing := [name for name in PEERS.get(path.stem, []) if not find_spec(name)]:
        pytest.skip(f"it needs {', '.join(missing)}")
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600).execute(cwd=tmp_path)
    page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": path.stem}})
    pages = Path(os.environ.get("MANYFIT_BUILD", tmp_path), "notebooks")
    pages.mkdir(exist_ok=True)
    (pages / f"{path.stem}.html").write_text(page)

    assert "data:image/png" in page
    assert not [output.text for output in outputs_of(notebook) if "Notice:" in output.get("text", "")]


def test_jupyter_gets_a_bar_that_is_taken_away():
    source = """
import manyfit
manyfit.train([[1], [2], [4]], [1.5, 2, 3], recipe="plain", epochs=10**8, time_limit=1);
"""
    shown = []

    class Recording(NotebookClient):
        def process_message(self, message, *more):
            shown.append(message["content"].get("data", {}).get("text/html"))
            return super().process_message(message, *more)

    Recording(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])).execute()
    *bars, last = (html for html in shown if html is not None)
    assert bars
    assert all(bar.startswith("<progress") for bar in bars)
    assert last == ""
