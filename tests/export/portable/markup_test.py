"""Markup in names and labels stays text in .onnx and .npz.

markup_test.py PROGRAM
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(os.environ.get("MANYFIT_DATA") or Path(__file__).resolve().parents[4] / "shared/data")
TABLE = DATA.parent / "inputs/markup_in_text.csv"

try:
    import numpy as np
    import onnxruntime

    header, *rows = csv.reader(TABLE.read_text(encoding="utf-8").splitlines())
except (ImportError, FileNotFoundError) as missing:
    print(f"SKIPPED: {missing}")
    sys.exit()

*features, labels = zip(*rows, strict=True)
with tempfile.TemporaryDirectory() as folder:
    model = f"{folder}/model"
    subprocess.run([sys.argv[1], "train", TABLE, "--target=y", "--recipe=plain", f"--out={model}"], check=True)
    for extension in (".onnx", ".npz"):
        subprocess.run([sys.argv[1], "export", model, f"--out={model}{extension}"], check=True)

    inputs = dict(zip(header[:-1], np.array(features, dtype=float), strict=True))
    assert onnxruntime.InferenceSession(f"{model}.onnx").run(["y"], inputs)[0].tolist() == list(labels)
    with np.load(f"{model}.npz") as arrays:
        assert arrays["input.names"].tolist() == header[:-1]
        assert arrays["classes"].tolist() == sorted(set(labels))
