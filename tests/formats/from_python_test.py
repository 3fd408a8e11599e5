"""What Python has saved or pickled in a release opens whole in every later one."""

import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import manyfit

FOLDER = Path(__file__).with_name("from-python")
EXPECTED = np.load(FOLDER / "expected.npz")
JOBS = runpy.run_path(str(FOLDER / "jobs.py"))
X, Y = JOBS["X"], JOBS["Y"]


def opened(name):
    return pickle.loads((FOLDER / name).read_bytes()) if name.endswith(".pickle") else manyfit.load(FOLDER / name)


def assert_close(actual, name):
    np.testing.assert_allclose(actual, EXPECTED[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("suffix", [".safetensors", ".pickle"])
@pytest.mark.parametrize("name", ["torch", "jax", "perceptrons"])
def test_a_stack_predicts_and_trains_on(name, suffix):
    stack = opened(name + suffix)
    assert_close(stack.predict(X), name)
    if name == "perceptrons":
        stack.step()  # its gradient was saved too
    stack.fit(None, X, Y, steps=3, batch_size=5)
    assert_close(stack.predict(X), f"{name}_later")


def test_pickles_give_back_the_frameworks_objects():
    import torch

    x = torch.from_numpy(X)
    assert_close([module.eval()(x).detach() for module in opened("torch.pickle").to_modules()], "torch")
    assert_close(opened("module.pickle")(x).detach(), "torch")
    params, buffers = opened("jax.pickle").to_jax(buffers=True)
    assert_close(buffers["gain"][:, None, None] * np.tanh(X @ params["w"]) + params["b"][:, None], "jax")


def test_an_ensemble_takes_a_saved_stacks_network():
    model = manyfit.EnsembleRegressor(network=FOLDER / "torch.safetensors", epochs=100, **JOBS["OWN_CODE"])
    assert model.fit(X, Y[:, 0]).score(X, Y[:, 0]) > 0.5


def test_a_model_of_ones_own_code_predicts_and_its_checkpoint_goes_on(tmp_path):
    assert_close(opened("own.safetensors").predict(X), "own")
    checkpoint = shutil.copy(FOLDER / "own.checkpoint", tmp_path)
    model = manyfit.EnsembleRegressor(network=JOBS["network"], loss=JOBS["pinball"], recipe="plain", epochs=10)
    assert_close(model.set_params(checkpoint=checkpoint, resume=True).fit(X, Y[:, 0]).predict(X), "own")


@pytest.mark.parametrize("suffix", [".safetensors", ".pickle"])
def test_a_classifier_keeps_the_type_of_its_classes(suffix):
    model = opened("classifier" + suffix)
    np.testing.assert_array_equal(model.predict(X), EXPECTED["classes"], strict=True)
    assert_close(model.predict_proba(X), "probabilities")
