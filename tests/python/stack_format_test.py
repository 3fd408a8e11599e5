"""A stack's file from an earlier release opens whole, and without its framework."""

import shutil

import numpy as np

import manyfit
from common import ROOT

FOLDER = ROOT / "tests/formats/stack-1"
EXPECTED = np.load(FOLDER / "expected.npz")
DATA = EXPECTED["x"], EXPECTED["kind"], EXPECTED["y"]


def test_it_predicts_what_it_did():
    out = manyfit.load(FOLDER / "stack.safetensors").predict(*DATA[:2])
    np.testing.assert_allclose(out["rising"], EXPECTED["rising"], rtol=1e-5)
    np.testing.assert_array_equal(out["largest"], EXPECTED["largest"], strict=True)


def test_its_checkpoint_goes_on(tmp_path):
    path = shutil.copy(FOLDER / "begun.checkpoint", tmp_path)
    stack = manyfit.load(path)
    call = {"epochs": 4, "batch_size": 4, "valid": DATA, "patience": 2, "schedule": "cosine"}
    history = stack.fit(None, *DATA, **call, checkpoint=path, resume=True)
    np.testing.assert_allclose(history["bias"], EXPECTED["bias"], atol=1e-4)
    np.testing.assert_allclose(stack.predict(*DATA[:2])["rising"], EXPECTED["resumed"], rtol=1e-3)
