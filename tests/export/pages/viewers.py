"""Opens reports in Chromium, and runs notebooks in Jupyter's kernel."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PHONE, DESKTOP = 360, 1200


def skip(reason):
    """In the words that CTest looks for in pytest's summary."""
    pytest.skip(f"SKIPPED: {reason}")


def open_reports(files, *flags):
    """What measure.js finds in each, by the file's stem and the window's width. The files share a folder."""
    chromium = shutil.which("chromium") or skip("there is no chromium")
    folder = files[0].parent
    frames = "".join(
        f'<iframe src="{file.name}" width="{width}" height="100"></iframe>'
        for file in files
        for width in (PHONE, DESKTOP)
    )
    script = Path(__file__).with_name("measure.js").read_text()
    (folder / "frames.html").write_text(f'<meta charset="utf-8"><output></output>{frames}<script>{script}</script>')
    fixed = "--headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files"
    words = [chromium, *fixed.split(), *flags, f"--user-data-dir={folder}/profile", "--dump-dom"]
    page = subprocess.run([*words, (folder / "frames.html").as_uri()], capture_output=True, check=True, timeout=300)
    found = json.loads(html.unescape(re.search("<output>(.*?)</output>", page.stdout.decode(), re.DOTALL)[1]))
    return {(Path(own["file"]).stem, own["width"]): own for own in found}


def run_notebooks(files):
    """The cells of each, with their outputs, by the file's stem. One kernel runs all, and forgets in between."""
    import nbformat
    from nbclient import NotebookClient

    notebooks = {file: nbformat.read(file, as_version=nbformat.NO_CONVERT) for file in files}
    together = nbformat.v4.new_notebook()
    for file, notebook in notebooks.items():
        nbformat.validate(notebook)
        together.cells.append(nbformat.v4.new_code_cell(f"%reset -f\n__import__('os').chdir({str(file.parent)!r})"))
        together.cells += notebook.cells
    NotebookClient(together, kernel_name=notebook.metadata.kernelspec.name, timeout=300).execute()
    return {file.stem: notebook.cells for file, notebook in notebooks.items()}


def outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def printed(cells):
    return "".join(output.get("text", "") for output in outputs(cells))


def plots(cells):
    return sum("image/png" in output.get("data", {}) for output in outputs(cells))
