import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnxruntime
import pytest
import torch
from loops import assert_same_bits, mse, perceptrons, table
from own_loop_test import KINDS, Critic

import manyfit
from manyfit import InputError, Notice, Stack

X, Y = table()
OPTIONS = {"lr": [0.01, 0.02, 0.03], "average": [0, 0.5, 0.9], "parameter_groups": {"bias": {"lr": 0.001}}}


def started():
    stack = Stack.from_torch(perceptrons(dropout=0.2), **OPTIONS)
    stack.fit(mse, X, Y, steps=7, batch_size=16)
    return stack


def test_a_file_predicts_and_trains_on_without_a_framework(tmp_path):
    stack = started()
    stack.save(tmp_path / "stack.safetensors")
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    script = """
import sys, numpy as np, manyfit
sys.modules["torch"] = sys.modules["jax"] = None
stack, (x, y) = manyfit.load("stack.safetensors"), np.load("data.npz").values()
stack.fit(None, x, y, steps=5, batch_size=16, valid=(x, y))
stack.export("stack.onnx")
np.save("out.npy", stack.predict(x[:7]))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    stack.fit(mse, X, Y, steps=5, batch_size=16)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), stack.predict(X[:7]))
    (out,) = onnxruntime.InferenceSession(tmp_path / "stack.onnx").run(["output"], {"x": X.numpy()})
    np.testing.assert_allclose(out, stack.predict(X), atol=1e-6)


def test_a_new_loss_or_modules_need_one_like_them(tmp_path):
    stack, path = started(), tmp_path / "stack.safetensors"
    stack.save(path)
    for call in (Stack.to_modules, lambda own: own.fit(mse, X, Y, steps=1), lambda own: own.forward(X)):
        with pytest.raises(InputError, match="like="):
            call(manyfit.load(path))
    with pytest.raises(InputError, match=r"another network.*'3.bias' of \[5\].*'3.bias' of \[2\]"):
        manyfit.load(path, like=perceptrons(outputs=5)[0])

    loaded = manyfit.load(path, like=perceptrons(dropout=0.2)[0], threads=1)
    for each in (stack, loaded):
        each.fit(lambda model, x: model(x).abs().mean(), X, steps=3)
    assert_same_bits(loaded, stack)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda stack: pickle.loads(pickle.dumps(stack))])
def test_a_copy_goes_on_to_the_bit(clone):
    stack = started()
    other = clone(stack)
    for each in (stack, other):
        each.fit(mse, X, Y, steps=5, batch_size=16)
    assert_same_bits(stack, other)
    assert len(other.to_modules()) == 3


def test_perceptrons_pickle_in_the_middle_of_a_step():
    stack = Stack(members=2, inputs=3, hidden=[4], outputs=2, dropout=0.1)
    stack.fit("mse", X, Y, epochs=2)
    stack.backward(stack.forward(X))
    other = pickle.loads(pickle.dumps(stack))
    for each in (stack, other):
        each.step()
        each.fit(None, X, Y, epochs=1)
    assert_same_bits(stack, other)
    assert repr(other) == "<Stack of 2 members, 3-4-2>"


def test_an_export_has_each_input_and_output(tmp_path):
    stack = Stack.from_torch([Critic() for _ in range(3)])
    with pytest.raises(InputError, match="Call predict"):
        stack.export(tmp_path / "stack.onnx")
    with pytest.warns(Notice, match="Call predict"):
        stack.save(tmp_path / "stack.safetensors")
    stack.predict(X[:1], Y[:1], KINDS[:1])
    stack.export(tmp_path / "stack.onnx")
    inputs = {"x0": X[:12].numpy(), "x1": Y[:12].numpy(), "x2": KINDS.numpy()}
    q, largest = onnxruntime.InferenceSession(tmp_path / "stack.onnx").run(["output.q", "output.more.0"], inputs)
    expected = stack.predict(*inputs.values())
    np.testing.assert_allclose(q, expected["q"], atol=1e-5)
    np.testing.assert_array_equal(largest, expected["more"][0], strict=True)


def test_a_network_that_mixes_rows_is_not_exported(tmp_path):
    stack = Stack.from_torch([torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Softmax(0))])
    stack.predict(X)
    with pytest.raises(InputError, match="depends on other rows"):
        stack.export(tmp_path / "stack.onnx")


LONG = {
    "epochs": 3000,
    "batch_size": 8,
    "valid": table(20, seed=1),
    "patience": 10**6,
    "schedule": "cosine",
    "every": 700,
}


def test_ctrl_c_keeps_a_checkpoint_from_which_the_same_call_ends_as_if_unbroken(tmp_path):
    path, whole, broken = tmp_path / "fit.checkpoint", started(), started()
    expected = whole.fit(mse, X, Y, **LONG)
    done = threading.Event()

    def interrupt():
        while not (path.exists() or done.is_set()):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        try:
            broken.fit(mse, X, Y, **LONG, checkpoint=path, checkpoint_every=1e-3)
            time.sleep(60)
        finally:
            done.set()

    assert manyfit.load(path).predict(X).shape == (3, 40, 2)
    with pytest.raises(InputError, match="another call: the data changed"):
        started().fit(mse, X, -Y, **LONG, checkpoint=path, resume=True)
    resumed = started()
    history = resumed.fit(mse, X, Y, **LONG, checkpoint=path, resume=True)
    assert_same_bits(resumed, whole)
    np.testing.assert_equal(history, expected)


def test_after_a_time_limit_the_same_call_resumes_without_a_file():
    whole, cut = started(), started()
    expected = whole.fit(mse, X, Y, **LONG)
    assert len(cut.fit(mse, X, Y, **LONG, time_limit=1e-9)["step"]) == 0
    np.testing.assert_equal(cut.fit(mse, X, Y, **LONG, resume=True), expected)
    assert_same_bits(cut, whole)


def test_a_jax_stack_is_loaded_like_its_pytree_or_one_members(tmp_path):
    def loss(params, x, y):
        return ((x @ params["w"] - y) ** 2).mean()

    params, path = {"w": np.ones((2, 3, 2), np.float32)}, tmp_path / "stack.safetensors"
    stack = Stack.from_jax(params, apply=lambda params, x: x @ params["w"])
    stack.fit(loss, X, Y, steps=2)
    stack.save(path)
    stack.fit(loss, X, Y, steps=2)
    for like in (params, {"w": params["w"][0]}, stack):
        loaded = manyfit.load(path, like=like)
        loaded.fit(loss, X, Y, steps=2)
        np.testing.assert_array_equal(loaded.to_jax()["w"], stack.to_jax()["w"])
        np.testing.assert_array_equal(loaded.predict(X), stack.predict(X))


@pytest.mark.parametrize("has_file", [False, True])
def test_resuming_a_call_that_the_stack_has_finished_says_so(tmp_path, has_file):
    stack = Stack.from_torch(perceptrons())
    call = {"steps": 20, "resume": True, "checkpoint": tmp_path / "run" if has_file else None}
    history = stack.fit(mse, X, Y, **call)
    with pytest.warns(Notice, match="trains no further"):
        np.testing.assert_equal(stack.fit(mse, X, Y, **call), history)


def test_resuming_never_undoes_what_came_after_the_call(tmp_path):
    stack, call = Stack.from_torch(perceptrons()), {"steps": 20, "resume": True, "checkpoint": tmp_path / "run"}
    stack.fit(mse, X, Y, **call)
    stack.set("0.bias", np.zeros((3, 8)))
    with pytest.raises(InputError, match="would undo that"):
        stack.fit(mse, X, Y, **call)
    assert not stack.get("0.bias").any()


def test_resuming_tells_of_a_constant_that_has_changed(tmp_path):
    def run(strength):
        module = torch.nn.Linear(3, 2)
        module.register_buffer("strength", torch.tensor(strength))
        stack = Stack.from_torch([module])
        stack.fit(lambda m, x, y: m.strength * mse(m, x, y), X, Y, steps=9, checkpoint=tmp_path / "run", resume=True)

    run(1.0)
    run(1.0)
    with pytest.warns(Notice, match="other values of the constant 'strength'"):
        run(5.0)


def test_loading_like_other_code_tells_of_it(tmp_path):
    stack, other = Stack.from_torch(perceptrons()), perceptrons(1)[0]
    stack.predict(X)
    stack.save(tmp_path / "stack")
    manyfit.load(tmp_path / "stack", like=other)
    other[1] = torch.nn.ReLU()
    with pytest.warns(Notice, match="other outputs than the network that was saved"):
        manyfit.load(tmp_path / "stack", like=other)


def test_a_file_takes_batches_even_after_a_prediction_for_a_bare_row(tmp_path):
    stack = Stack.from_torch(perceptrons())
    stack.predict(X[0])
    stack.fit(mse, X, Y, steps=1)
    stack.predict(X[0])
    stack.save(tmp_path / "stack")
    np.testing.assert_array_equal(manyfit.load(tmp_path / "stack").predict(X), stack.predict(X))
