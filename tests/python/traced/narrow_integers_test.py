"""Arithmetic on narrow integers wraps around as in the frameworks, and labels and indices may come in any type."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import manyfit
from manyfit import InputError, Notice, Stack

RNG = np.random.default_rng(0)
BYTES, LABELS = RNG.integers(0, 256, (20, 6), np.uint8), RNG.integers(0, 4, 20)
WRAPPING = {
    "centred": lambda x: (x - 128) / 128,
    "doubled": lambda x: x * 2 / 255,
    "differences": lambda x: (x[:, np.arange(6)[::-1].copy()] - x) / 255,
}
HARMLESS = {
    "inverted": lambda x: (255 - x) / 255,
    "scaled": lambda x: x / 255,
    "compared": lambda x: (x > 100) * 1.0,
    "by its type": lambda x: x / (255 if "uint8" in str(x.dtype) else 1),
}


class Net(nn.Linear):
    def __init__(self, prepare):
        super().__init__(6, 4)
        self.prepare = prepare

    def forward(self, x):
        return super().forward(self.prepare(x))


def stack_and_function(framework, prepare):
    if framework == "JAX":
        w = RNG.normal(size=(1, 6, 4)).astype(np.float32)
        return Stack.from_jax(w, apply=lambda w, x: prepare(x) @ w), lambda x: prepare(jnp.asarray(x)) @ w[0]
    module = Net(prepare)
    return Stack.from_torch([module]), lambda x: module(torch.from_numpy(x)).detach()


@pytest.mark.parametrize("framework", ["PyTorch", "JAX"])
@pytest.mark.parametrize("case", [*WRAPPING, *HARMLESS])
def test_bytes_compute_as_in_the_framework_and_warn_if_they_wrap(framework, case):
    stack, function = stack_and_function(framework, (WRAPPING | HARMLESS)[case])
    with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
        for x in (BYTES, BYTES.astype(np.int64)):  # one graph must not serve both
            np.testing.assert_allclose(stack.predict(x)[0], function(x), 1e-4, 1e-4)
            np.testing.assert_allclose(stack.forward(x)[0], function(x), 1e-4, 1e-4)
    texts = [str(each.message) for each in caught]
    assert bool(texts) == (case in WRAPPING)
    assert all("convert to float first" in text and __file__ in text for text in texts)


@pytest.mark.filterwarnings("ignore:An integer here")
@pytest.mark.parametrize(
    ("framework", "prepare"),
    [
        ("PyTorch", lambda x: (x.to(torch.int8) * 3).abs() / 9),
        ("PyTorch", lambda x: x.clone().add_(200).cumsum(1, dtype=torch.uint8) / 9),
        ("PyTorch", lambda x: (x < -100) * 1.0),
        ("PyTorch", lambda x: (x / 9).masked_fill(x > 200, 0).index_put((x[:, 0] > 99,), torch.tensor(1.0))),
        ("JAX", lambda x: jnp.abs(x.astype(jnp.int8) * 3) / 9),
        ("JAX", lambda x: (x * 2.0 - 99).astype(jnp.uint8) / 9),
        ("JAX", lambda x: (x.astype(jnp.uint32) - 128) / 2.0**32),
    ],
)
def test_other_ways_to_leave_a_type(framework, prepare):
    stack, function = stack_and_function(framework, prepare)
    np.testing.assert_allclose(stack.predict(BYTES)[0], function(BYTES), 1e-4, 1e-4)


def test_a_product_that_a_float_cannot_wrap_is_refused():
    with pytest.raises(InputError, match="Convert to float first"):
        Stack.from_torch([Net(lambda x: x * x / 9)]).predict(BYTES.astype(np.int16) * 100)


def test_a_file_wraps_too(tmp_path):
    module, x = Net(WRAPPING["centred"]), torch.from_numpy(BYTES)
    stack = Stack.from_torch([module], lr=0)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "An integer here")
        stack.fit(lambda model, x, y: functional.cross_entropy(model(x), y), x, LABELS.astype(np.int32), steps=1)
        stack.save(tmp_path / "stack")
        for like in (None, module):
            ours = manyfit.load(tmp_path / "stack", like=like).predict(x)[0]
            np.testing.assert_allclose(ours, module(x).detach(), atol=1e-5)


def with_torch(model, tokens, y):
    logits = (model(tokens) + model.weight[tokens]).mean(1)
    picked = logits[torch.arange(len(y)), y] + logits.gather(1, y[:, None])[:, 0]
    hot = functional.one_hot(y, 4) + torch.zeros(len(y), 4).scatter_(1, y[:, None], 1.0)
    return functional.cross_entropy(logits, y, label_smoothing=0.1) + picked.mean() + (hot * logits).mean()


def with_jax(table, tokens, y):
    logits = (table[tokens] + jnp.take(table, tokens, 0)).mean(1)
    picked = logits[jnp.arange(len(y)), y] + jnp.take_along_axis(logits, y[:, None], 1)[:, 0]
    return (jax.nn.logsumexp(logits, 1) - picked).mean() + (jax.nn.one_hot(y, 4) * logits).mean()


def with_strict_jax(table, tokens, y):
    return with_jax(table, tokens, jax.lax.max(y, jnp.zeros(len(y), int)))


@pytest.mark.parametrize("loss", [with_torch, with_jax, with_strict_jax])
def test_labels_and_tokens_of_any_type_train_alike(loss):
    table, losses = nn.Embedding(300, 4), []
    for dtype in (np.int64, np.uint8, np.int8, np.uint16, np.int16, np.int32):
        weights = table.weight.detach().numpy()[None]
        stack = Stack.from_torch([table]) if loss is with_torch else Stack.from_jax(weights, apply=None)
        with warnings.catch_warnings(action="error"):
            losses.append(stack.fit(loss, (BYTES // 2).astype(dtype), LABELS.astype(dtype), steps=3)["loss"])
        np.testing.assert_allclose(losses[-1], losses[0], 1e-6)


def test_bytes_that_pytorch_takes_for_a_mask_are_one():
    with pytest.raises(InputError, match="with a mask"):
        Stack.from_torch([Net(lambda x: x[(x[:, 0] > 100).byte()] / 255)]).predict(BYTES)
