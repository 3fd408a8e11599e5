"""Every word of a network's text, and every layer of <manyfit/graph.hpp>, against PyTorch's own modules."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import manyfit

F = nn.functional


def images(m, x):
    x = F.max_pool2d(m("batchnorm.0", nn.BatchNorm2d, 4)(m("conv.0", nn.Conv2d, 2, 4, 3, padding=1)(x)).relu(), 2)
    x = x + F.gelu(m("conv.1", nn.Conv2d, 4, 4, 2)(F.pad(x, (0, 1, 0, 1))))
    return m("layernorm.0", nn.LayerNorm, 4)(x.movedim(1, -1)).mean((1, 2))


def strided(m, x):
    x = F.avg_pool2d(m("conv.0", nn.Conv2d, 1, 3, 4, stride=2)(F.pad(x, (1, 2, 1, 2))).tanh(), 2)
    return m("batchnorm.0", nn.BatchNorm1d, 5)(m("dense.0", nn.Linear, 12, 5)(x.flatten(1)))


def series(m, x):
    x = F.max_pool1d(m("conv.0", nn.Conv1d, 3, 4, 3, padding=1)(x), 2).mT
    x = m("lstm.0", nn.LSTM, 4, 5, batch_first=True)(x)[0]
    return m("gru.0", nn.GRU, 5, 3, batch_first=True)(x)[0][:, -1]


def tokens(m, x):
    x = m("conv.0", nn.Conv1d, 4, 5, 3, padding=1)(m("embed.0", nn.Embedding, 7, 4)(x.long()).mT)
    return F.avg_pool1d(m("batchnorm.0", nn.BatchNorm1d, 5)(x), 2).mT.flatten(1)


def transformers(m, x):
    x = m("dense.0", nn.Linear, 3, 6)(x) + m("positions", nn.Embedding, 5, 6).weight
    for layer, heads in enumerate([2, 3]):
        encoder = m(
            f"transformer.{layer}", nn.TransformerEncoderLayer, 6, heads, 7, 0, batch_first=True, norm_first=True
        )
        x = encoder(x)
    return x.mean(1)


def beyond_words(m, x):
    steps = m("conv", nn.Conv1d, 4, 6, 3, stride=2, padding=2, dilation=2, groups=2)(x).mT
    keys = m("lstm", nn.LSTM, 6, 3, batch_first=True, bidirectional=True)(steps)[0]
    values = m("gru", nn.GRU, 6, 3, batch_first=True, bidirectional=True)(keys)[0]
    return F.scaled_dot_product_attention(steps, keys, values, torch.ones(5, 5).tril(-1).bool()).mean(1)


TWINS = {
    "conv(4,3) batchnorm relu maxpool(2) residual(conv(4,2) gelu) layernorm mean": ((2, 7, 6), images),
    "conv(3,4,2) tanh avgpool(2) flatten dense(5) batchnorm": ((1, 9, 8), strided),
    "conv(4,3) maxpool(2) lstm(5) gru(3) last": ((3, 9), series),
    "embed(7,4) conv(5,3) batchnorm avgpool(2)": ((6,), tokens),
    "dense(6) transformer(2,7) transformer(3,7) mean": ((5, 3), transformers),
    "graph": ((4, 9), beyond_words),
}
SHAPES = {text: shape for text, (shape, _) in TWINS.items()} | {"dropout(0.25)": (1,), "batchnorm": (3,)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("networks"), Path(os.environ["MANYFIT_BUILD"], "tests/bin/save_networks")
    words = [word for text, shape in SHAPES.items() for word in (text, ",".join(map(str, shape)))]
    subprocess.run([program, folder, *words], check=True)
    return {text: folder / f"{number}.safetensors" for number, text in enumerate(SHAPES)}


def weights_in(path):
    """The second member's, with the three projections of attention joined as PyTorch has them."""
    weights = {name[7:]: each[1] for name, each in load_file(path).items() if name.startswith("stack0.")}
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query.", "in_proj_")] = torch.cat(parts)
    return weights


class Twin(nn.Module):
    """Its layers are made when `body` first asks for them, and take the weights of their names."""

    def __init__(self, body, weights):
        super().__init__()
        self.body, self.weights, self.named, self.layers = body, weights, {}, nn.ModuleList()

    def layer(self, name, kind, *arguments, **keywords):
        if name not in self.named:
            made = self.named[name] = kind(*arguments, **keywords).train(self.training)
            for key, values in self.tensors_of(name).items():
                values.copy_(self.weights[key])
            self.layers.append(made)
        return self.named[name]

    def tensors_of(self, name):
        return {
            f"{name}.{key}": each for key, each in self.named[name].state_dict().items() if each.is_floating_point()
        }

    def forward(self, x):
        features = self.body(self.layer, x)
        return self.layer("output", nn.Linear, features.shape[1], 2)(features)


@pytest.mark.parametrize("engine", ["fused", "stacked"])
@pytest.mark.parametrize("text", TWINS)
def test_training_and_prediction_follow_pytorch(text, engine, files, tmp_path):
    shape, body = TWINS[text]
    torch.manual_seed(0)
    x = torch.randint(7, (22, *shape)).float() if "embed" in text else torch.randn(22, *shape) + 0.5
    y, stack, twin = torch.randn(22, 2), manyfit.load(files[text], engine=engine), Twin(body, weights_in(files[text]))
    twin.eval()(x)
    optimizer = torch.optim.SGD(twin.train().parameters(), 0.1)
    for batch, targets in zip(x.split(9), y.split(9), strict=True):
        optimizer.zero_grad()
        F.mse_loss(twin(batch), targets).backward()
        optimizer.step()
    stack.fit("mse", x.flatten(1).numpy(), y.numpy(), epochs=1, batch_size=9, no_shuffle=True, quiet=True)

    stack.save(tmp_path / "trained.safetensors")
    theirs = {key: each for name in twin.named for key, each in twin.tensors_of(name).items()}
    torch.testing.assert_close(weights_in(tmp_path / "trained.safetensors"), theirs, rtol=1e-4, atol=2e-5)
    np.testing.assert_allclose(stack.predict(x.flatten(1).numpy())[1], twin.eval()(x).detach(), rtol=1e-4, atol=2e-5)


def test_dropout_has_its_own_rate_and_acts_only_in_training(files):
    stack, x = manyfit.load(files["dropout(0.25)"]), np.ones((4000, 1), np.float32)
    bias, kept = stack.predict(0 * x), stack.predict(x)
    factors = (stack.forward(x) - bias) / (kept - bias)
    assert np.isclose(factors, 0, atol=1e-3).mean() == pytest.approx(0.25, abs=0.02)
    assert factors.max() == pytest.approx(4 / 3, abs=1e-3)


def test_a_lone_row_leaves_the_running_statistics_as_they_are(files, tmp_path):
    stack = manyfit.load(files["batchnorm"])
    history = stack.fit("mse", np.full((1, 3), 2.0), np.ones((1, 2)), epochs=3, quiet=True)
    stack.save(tmp_path / "trained.safetensors")
    weights = weights_in(tmp_path / "trained.safetensors")
    assert np.isfinite(history["loss"]).all()
    assert (weights["batchnorm.0.running_mean"].tolist(), weights["batchnorm.0.running_var"].tolist()) == (
        [0] * 3,
        [1] * 3,
    )
