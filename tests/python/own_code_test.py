"""Ensembles of networks and losses that are the user's own code: modules, stacks and their files, and functions."""

import json
import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.base import clone
from torch import nn

import manyfit
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError, Notice, Stack

pytestmark = pytest.mark.filterwarnings("error::manyfit.Notice")

F = nn.functional
RNG = np.random.default_rng(0)
IMAGES = (RNG.standard_normal((120, 2, 5, 4)) * [[[3.0]], [[0.1]]] + 7).astype(np.float32)
LABELS = np.digitize(IMAGES[:, 1].mean((1, 2)), [6.99, 7.01])
X = RNG.standard_normal((300, 3)).astype(np.float32)
Y = 1000 + 50 * X[:, 0] + 10 * RNG.standard_normal(300).astype(np.float32)
BY_HAND = {"recipe": "plain", "scale": "none", "optimizer": "sgd", "momentum": 0, "lr": 0.01, "no_shuffle": True}


def cnn(dropout=0.2):
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(dropout), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(24, 3))


def mlp(width=8, outputs=1):
    return nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, outputs))


def pinball(outputs, targets):
    return torch.maximum(0.9 * (targets - outputs), 0.1 * (outputs - targets)).mean()


def weights_of(model, folder):
    model.save(folder / "model.safetensors")
    return {name[7:]: each for name, each in load_file(folder / "model.safetensors").items() if name[:7] == "stack0."}


def per_member(model, x):
    return model.predict_details(x, per_member=True).per_member


def test_a_module_and_a_loss_train_as_in_pytorch(tmp_path):
    def focal(logits, labels):
        each = F.cross_entropy(logits, labels, reduction="none")
        return (1 - (-each).exp()).square() * each

    model = EnsembleClassifier(network=partial(cnn, 0), loss=focal, members=2, batch_size=40, **BY_HAND)
    weights, twin = weights_of(model.set_params(epochs=0).fit(IMAGES, LABELS), tmp_path), cnn(0)
    twin.load_state_dict({name: torch.tensor(weights[name][1]) for name in twin.state_dict()})
    optimizer = torch.optim.SGD(twin.parameters(), 0.01)
    for x, y in zip(torch.tensor(IMAGES).split(40), torch.tensor(LABELS).split(40), strict=True):
        optimizer.zero_grad()
        focal(twin(x), y).mean().backward()
        optimizer.step()
    expected = twin.eval()(torch.tensor(IMAGES)).softmax(1).detach()
    np.testing.assert_allclose(
        per_member(model.set_params(epochs=1).fit(IMAGES, LABELS), IMAGES)[1], expected, atol=1e-4
    )


def test_a_member_depends_only_on_the_seed_and_its_id():
    def members(**options):
        return per_member(EnsembleRegressor(network=mlp, epochs=2, folds=2, refit=True, **options).fit(X, Y), X)

    before = torch.get_rng_state()
    all_four = members(members=4)
    assert torch.equal(torch.get_rng_state(), before)
    np.testing.assert_array_equal(members(members=2, first_id=2), all_four[2:])
    assert len({each.tobytes() for each in [*all_four, *members(members=2, seed=1)]}) == 6


def test_members_that_start_alike_are_told_of():
    one = mlp()
    with pytest.warns(Notice, match="same weights"):
        EnsembleRegressor(network=lambda: one, epochs=1).fit(X, Y)


def test_the_command_trains_a_saved_stacks_network_without_its_framework(tmp_path):
    torch.manual_seed(0)
    stack, path = Stack.from_torch([cnn()]), tmp_path / "nets (old)/cnn.safetensors"
    stack.fit("cross-entropy", IMAGES, LABELS, epochs=1, quiet=True)
    path.parent.mkdir()
    stack.save(path)
    np.save(tmp_path / "x.npy", IMAGES.reshape(120, -1))
    np.save(tmp_path / "y.npy", LABELS)
    words = [
        "train",
        "x.npy",
        "--labels",
        "y.npy",
        "--network",
        path,
        *["--task", "classification", "--epochs", "20", "--folds", "3"],
    ]
    subprocess.run([Path(os.environ["MANYFIT_BUILD"], "bin/manyfit"), *words], cwd=tmp_path, check=True)

    model = manyfit.load(tmp_path / "x.safetensors")
    assert model.network == str(path)
    assert model.curves_.query("epoch == 20")["train_loss"].max() < 0.9
    layers = [(each["layer"], each["shape"], each["parameters"]) for each in model.inspect()["networks"][0]["layers"]]
    assert layers[:3] == [("input", [2, 5, 4], 0), ("0", [4, 3, 2], 76), ("1", [4, 3, 2], 8)]
    for given in (stack, manyfit.load(path), path):
        same = EnsembleClassifier(network=given, epochs=20, folds=3).fit(IMAGES, LABELS)
        np.testing.assert_array_equal(same.predict_proba(IMAGES), model.predict_proba(IMAGES))
    trained = weights_of(model, tmp_path)
    assert (trained["1.num_batches_tracked"] > 2).all()
    assert trained["scaling.inputs.scale"][0].ravel() == pytest.approx([1 / 3, 10], rel=0.1)

    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (wanted,) = session.get_inputs()
    results = session.run(None, {wanted.name: IMAGES.reshape(120, *wanted.shape[1:])})
    assert any(each.shape == (120, 3) and np.allclose(each, model.predict_proba(IMAGES), atol=1e-3) for each in results)


def test_a_stack_gives_its_frozen_weights_and_nothing_of_the_others(tmp_path):
    modules = [mlp(50), mlp(50)]
    for module in modules:
        module[0].requires_grad_(False)
    stack = Stack.from_torch(modules)
    with pytest.warns(Notice, match="keeps 200 frozen"):
        weights = weights_of(EnsembleRegressor(network=stack, members=4, epochs=0).fit(X, Y), tmp_path)
    np.testing.assert_array_equal(weights["0.weight"], stack.get("0.weight")[[0, 1, 0, 1]])
    drawn, old = weights["2.weight"][:, 0], stack.get("2.weight")[:, 0]
    assert np.abs(np.corrcoef([*drawn, *old]) - np.eye(6)).max() < 0.6
    assert drawn.std() == pytest.approx(old.std(), rel=0.2)


def test_dropout_acts_in_training_alone():
    def last_loss(rate):
        stack = Stack(members=1, inputs=3, hidden=[32], outputs=1, dropout=rate)
        model = EnsembleRegressor(network=stack, members=2, epochs=10, valid=0.2).fit(X, Y)
        np.testing.assert_array_equal(model.predict(X), model.predict(X))
        return model.members_["train_loss"].mean()

    assert last_loss(0.8) > 2 * last_loss(0)
    quiet, noisy = (EnsembleClassifier(network=partial(cnn, rate), epochs=9).fit(IMAGES, LABELS) for rate in (0, 0.9))
    assert noisy.members_["train_loss"].mean() > quiet.members_["train_loss"].mean()


def test_token_ids_are_not_scaled_and_are_checked():
    def reader():
        return nn.Sequential(nn.Embedding(5, 4), nn.Flatten(), nn.LazyLinear(1))

    tokens = RNG.integers(5, size=(200, 3))
    model = EnsembleClassifier(network=reader, members=2, valid=0.2, epochs=30).fit(tokens, tokens[:, 1] == 3)
    assert model.score(tokens, tokens[:, 1] == 3) == 1
    with pytest.raises(InputError, match="from 0 to 4"):
        model.predict(tokens + 1)


def test_a_bounded_output_meets_targets_as_they_are():
    fractions = 1 / (1 + np.exp(-X[:, 0]))
    model = EnsembleRegressor(network=lambda: nn.Sequential(mlp(), nn.Sigmoid()), members=2, epochs=30).fit(
        X, fractions
    )
    assert model.score(X, fractions) > 0.95


@pytest.mark.parametrize("network", [None, "dense(8) tanh", mlp])
def test_a_loss_sees_the_targets_own_units(network):
    model = EnsembleRegressor(network=network, loss=pinball, folds=3, epochs=100).fit(X, Y)
    predicted = model.predict(X)
    assert 0.83 < np.mean(predicted > Y) < 0.97
    assert model.members_["valid_loss"].mean() == pytest.approx(
        1.75, rel=0.35
    )  # of normal noise with a deviation of 10
    assert model.inspect()["loss"] == "<pinball>"


def test_outputs_begin_at_the_mean_under_a_loss_too():
    y = np.append(Y[1:], 0)  # which rules out an exact shift
    assert EnsembleRegressor(loss=pinball, epochs=0).fit(X, y).predict(X).mean() == pytest.approx(1000, abs=30)


def test_zeros_and_whole_numbers_reach_the_loss_exactly():
    def counts_inexact(outputs, targets):
        return 0 * outputs + (targets != targets.round())

    for y in (np.round(Y), np.maximum(np.round(Y) - 1000, 0)):
        model = EnsembleRegressor(loss=counts_inexact, hidden=[], folds=3, epochs=1).fit(X, y)
        assert (model.members_["valid_loss"] == 0).all()


def test_spellings_of_the_squared_error_train_as_mse_does():
    jnp = pytest.importorskip("jax.numpy")
    weights = RNG.random(300) * 1e-3

    def predictions(loss, sample_weight):
        model = EnsembleRegressor(network="dense(4) tanh", loss=loss, members=1, epochs=2, **BY_HAND)
        return model.fit(X, (Y - 1000) / 50, sample_weight).predict(X)

    for sample_weight in (None, weights):
        expected = predictions("mse", sample_weight)
        for loss in (nn.MSELoss(), lambda a, b: (a[:, 0] - b).square().mean(), lambda a, b: jnp.square(a - b)):
            np.testing.assert_allclose(predictions(loss, sample_weight), expected, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_the_scale_of_a_loss_does_not_matter(optimizer):
    def predictions(loss, unit):
        model = EnsembleRegressor(network="dense(4) tanh", loss=loss, optimizer=optimizer, members=2, epochs=5)
        model.fit(X, Y * unit)
        return model.predict(X) / unit, model.members_["valid_loss"]

    expected, losses = predictions(F.mse_loss, 1)
    for loss, unit, factor in [(F.mse_loss, 2**-30, 2**-60), (lambda a, b: 2.0**20 * (a - b) ** 2, 1, 2**20)]:
        predicted, own = predictions(loss, unit)
        np.testing.assert_allclose(predicted, expected, rtol=1e-5)
        np.testing.assert_allclose(own, losses * factor, rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (F.mse_loss, Y.astype(float) + 1e9, r"too coarse .* Subtract its mean"),
        (F.mse_loss, Y * 1e-22, "too small for float32"),
        (lambda a, b: ((a - b[:, 0]) ** 2).mean(), Y, r"\[rows, 1\] was broadcast against \[rows\]"),
    ],
)
def test_a_loss_that_cannot_do_what_it_seems_to_is_noticed(loss, y, message):
    with pytest.warns(Notice, match=message):
        EnsembleRegressor(loss=loss, hidden=[], members=1, epochs=1).fit(X, y)


def test_a_loss_that_compares_rows_takes_whole_batches():
    def ranking(outputs, targets):
        return F.softplus(-(outputs - outputs.t()) * (targets - targets.t()).sign()).mean() / outputs.std()

    model = EnsembleRegressor(network=mlp, loss=ranking, members=2, valid=0.25, batch_size=32, epochs=40)
    assert np.corrcoef(model.fit(X, X[:, 0]).predict(X), X[:, 0])[0, 1] > 0.9
    with pytest.raises(InputError, match="cannot weigh rows"):
        model.fit(X, Y, sample_weight=np.arange(300))
    with pytest.raises(InputError, match="cannot take one in parts"):
        model.set_params(accumulate=2).fit(X, Y)


def test_a_loss_that_pairs_rows_on_purpose_keeps_its_targets_axis():
    def cox(outputs, targets):
        return ((outputs.exp().t() * (targets.t() >= targets)).sum(1).log() - outputs[:, 0]).mean()

    model = EnsembleRegressor(network=mlp, loss=cox, members=1, epochs=10).fit(X, Y - 1000)
    assert np.corrcoef(model.predict(X), Y)[0, 1] < -0.9


def test_missing_targets_need_a_loss_for_each():
    y = np.column_stack([X[:, 0], np.where(X[:, 2] > 0, X[:, 1], np.nan)])
    model = EnsembleRegressor(network=partial(mlp, outputs=2), loss=nn.L1Loss(reduction="none"), members=2, epochs=30)
    assert np.abs(model.fit(X, y).predict(X) - X[:, :2]).mean() < 0.15
    with pytest.raises(InputError, match=r"return \[rows, 2\]"):
        model.set_params(loss=nn.L1Loss()).fit(X, y)


@pytest.mark.parametrize("search", ["halving", "pbt"])
def test_a_search_ranks_functions_by_the_loss(search):
    vary = {"network": [mlp, partial(mlp, width=4)], "lr": "log:0.01:0.05"}
    model = manyfit.sweep(X, Y, vary=vary, loss=pinball, search=search, trials=6, folds=2, epochs=27)
    board = model.leaderboard_
    assert board.attrs["metric"] == "loss"
    assert set(board["network"]) <= {"<mlp>", "<mlp(width 4)>"}
    own = model.members_.query("trial == @board.trial.iloc[0]")
    assert board["score"].iloc[0] == pytest.approx(own["valid_loss"].mean(), rel=0.15)


def test_a_checkpoint_goes_on_only_with_the_same_code(tmp_path):
    def fit(network=mlp, loss=pinball, **options):
        return EnsembleRegressor(network=network, loss=loss, recipe="plain", members=2, **options).fit(X, Y).predict(X)

    saving = {"checkpoint": tmp_path / "run.checkpoint", "resume": True}
    fit(lambda: mlp(), epochs=2, **saving)
    np.testing.assert_array_equal(fit(lambda: mlp(), epochs=4, **saving), fit(epochs=4))
    for changed in ({"network": lambda: mlp(9)}, {"network": lambda: mlp(), "loss": F.l1_loss}):
        with pytest.raises(InputError, match=r"code of its network or its loss has changed"):
            fit(epochs=5, **changed, **saving)


def test_a_model_outlives_its_functions(tmp_path):
    options = {"network": lambda: mlp(), "loss": lambda a, b: pinball(a, b), "folds": 2, "epochs": 3}
    model = EnsembleRegressor(members=4, **options).fit(X, Y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    parts = [clone(model).set_params(members=2, first_id=first).fit(X, Y) for first in (0, 2)]
    assert manyfit.merge(parts, X, Y).metrics_ == model.metrics_

    path = tmp_path / "model.safetensors"
    model.save(path)
    script = (
        f"import manyfit, sys; print(manyfit.load('{path}').predict([[0, 0, 0]])[0]); assert 'torch' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert json.loads(printed) == model.predict([[0, 0, 0]])[0]
    model.export(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "stands for code in Python" in report
    assert "<lambda>" not in report

    with pytest.raises(InputError, match="Give it as loss again"):
        manyfit.load(path).fit(X, Y)
    with pytest.raises(InputError, match="keeps only its name"):
        manyfit.load(path).set_params(loss=None).fit(X, Y)
    warm = EnsembleRegressor(init=path, **options | {"epochs": 0}).fit(X, Y)
    np.testing.assert_allclose(warm.predict(X), model.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": cnn()}, "function that makes a module"),
        ({"network": lambda: 3}, "gives a int"),
        ({"network": mlp}, r"fails in PyTorch itself(.|\n)*rows are \[2, 5, 4\]"),
        ({"network": lambda: nn.Sequential(cnn(), nn.Linear(3, 4))}, r"gives \[4\] for each row, and \[3\] is needed"),
        ({"network": lambda: nn.Sequential(cnn(), nn.Softmax(1))}, "takes logits"),
        ({"network": lambda: nn.Sequential(cnn(), nn.BatchNorm1d(3, track_running_stats=False))}, "mixes the rows"),
        ({"network": lambda: cnn(np.random.rand() / 2)}, "unlike modules"),
        ({"network": cnn, "devices": "cpu:0,cpu:1", "split": "data"}, "whole batch"),
        ({"network": "absent/net.safetensors"}, "not there"),
        ({"network": cnn, "loss": F.binary_cross_entropy_with_logits}, r"given outputs \[rows, 3\] and the classes"),
        ({"network": cnn, "loss": lambda a, _: a.mean(0)}, "must return one number"),
        ({"network": cnn, "loss": F.cross_entropy, "label_smoothing": 0.1}, "Write that into the function"),
    ],
)
def test_what_cannot_train_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        EnsembleClassifier(epochs=1, **options).fit(IMAGES, LABELS)


def test_flax_has_its_channels_last_and_renews_its_statistics(tmp_path):
    jax, linen = pytest.importorskip("jax"), pytest.importorskip("flax.linen")

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x, train=False):
            return linen.Dense(3)(linen.BatchNorm(not train, momentum=0.9)(linen.Conv(4, (1, 1))(x)).mean((1, 2)))

    net, images = Net(), np.moveaxis(IMAGES, 1, -1)
    made = jax.tree.map(lambda leaf: leaf[None], net.init(jax.random.key(0), images[:1]))
    stack = Stack.from_jax(made["params"], apply=net.apply, buffers=made["batch_stats"])
    model = EnsembleClassifier(network=stack, epochs=30, lr=0.05, folds=3).fit(images, LABELS)
    assert model.metrics_["valid"]["accuracy"] > 0.8
    assert weights_of(model, tmp_path)["scaling.inputs.scale"][0].ravel() == pytest.approx([1 / 3, 10], rel=0.1)

    def apply(params, x, train, buffers):
        return net.apply({"params": params, "batch_stats": buffers}, x, train, mutable=["batch_stats"])[0]

    stale = Stack.from_jax(made["params"], apply=apply, buffers=made["batch_stats"])
    with pytest.raises(InputError, match="does not renew"):
        model.set_params(network=stale).fit(images, LABELS)
