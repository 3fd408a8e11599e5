"""Convolutional, recurrent and attention networks at odd sizes: each is PyTorch's, and one graph for any rows."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from stepping import assert_trains_alike, pytorch_after, stack_after
from torch import nn
from torch.utils.checkpoint import checkpoint

import manyfit

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:.*nested", "ignore:LSTM with proj")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Net(nn.Module):
    """`function` takes the input and then the layers."""

    def __init__(self, function, *layers, **buffers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(x, *self.layers, *self._buffers.values())


def joined(*parts):
    return torch.cat([each.flatten(1) for each in parts], 1)


def frames(x, conv, norm, lstm):
    features = F.max_pool2d(norm(conv(x.view(-1, 1, *x.shape[2:]))), 2)
    return lstm(features.view(len(x), x.shape[1], -1))[0]


def whole_sequence(x, layer):
    out, last = layer(x if layer.batch_first else x.transpose(0, 1))
    states = [each.transpose(0, 1) for each in (last if isinstance(last, tuple) else [last])]
    return joined(out if layer.batch_first else out.transpose(0, 1), *states)


def translated(x, encoder, decoder):
    _, (h, c) = encoder(x)
    outputs = []
    for _ in range(3):
        out, (h, c) = decoder(outputs[-1] if outputs else x[:, -1:, :3], (h, c))
        outputs.append(out)
    return torch.cat(outputs, 1)


def learned_start(x, gru, table):
    return gru(x, table.weight[:, None].expand(-1, len(x), -1).contiguous())[0]


def cells(x, lstm, gru, rnn):
    state, h, last = None, None, None
    for step in range(x.shape[1]):
        state = lstm(x[:, step], state)
        h = gru(state[0], h)
        last = rnn(h, last)
    return last


def is_padding(x):
    return torch.arange(x.shape[1]) > (x[:, :, 0] > 0).sum(1, keepdim=True)


def later(x):
    return torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)


def attended(x, attention):
    steps = x.transpose(0, 1)
    out, weights = attention(steps, steps, steps, key_padding_mask=is_padding(x), attn_mask=later(x))
    return joined(out.transpose(0, 1), weights)


def attended_apart(x, attention):
    bias = (x @ x[:, :3].mT).repeat_interleave(3, 0)
    out, weights = attention(x, x[:, :3, :2], x[:, 2:, 1:], attn_mask=bias, average_attn_weights=False)
    return joined(out, weights, attention(x, x[:, :3, :2], x[:, 2:, 1:], need_weights=False)[0])


def grouped_queries(x, project):
    query, key, value = project(x).unflatten(-1, (8, 3)).transpose(1, 2).split([4, 2, 2], 1)
    ways = [{"is_causal": True, "scale": 0.3}, {"attn_mask": ~is_padding(x)[:, None, None]}]
    return joined(*(F.scaled_dot_product_attention(query, key, value, enable_gqa=True, **way) for way in ways))


def encoder(mask_check=True, **options):
    layer = nn.TransformerEncoderLayer(6, 2, 7, 0, **options)
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(6), mask_check=mask_check)


def transformed(x, transformer, mask):
    steps, padding = x.transpose(0, 1), torch.where(is_padding(x), -torch.inf, 0)
    out = transformer(steps, steps.flip(-1), None, mask, None, padding, padding, padding)
    return out.transpose(0, 1)


CAUSAL = nn.Transformer.generate_square_subsequent_mask(5)
IMAGE, SEQUENCE = (4, 7, 9), (5, 6)

# fmt: off
NETWORKS = {
    "convolutions": (IMAGE, lambda: nn.Sequential(
        nn.Conv2d(4, 6, (2, 3), padding="same", padding_mode="reflect"), nn.BatchNorm2d(6), nn.ReLU(inplace=True),
        nn.Conv2d(6, 6, 3, 2, 2, groups=6, bias=False, padding_mode="circular"), nn.GroupNorm(3, 6),
        nn.Conv2d(6, 3, 2, padding="same"), nn.AvgPool2d(2, 2, 1, True, False), nn.AdaptiveMaxPool2d((2, 3)),
    )),
    "convolutions of sequences": (SEQUENCE, lambda: nn.Sequential(
        nn.Conv1d(5, 4, 3, padding=4, dilation=2, padding_mode="replicate"), nn.BatchNorm1d(4, momentum=None),
        nn.MaxPool1d(3, 2, 1, ceil_mode=True), nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), nn.AdaptiveAvgPool1d(5),
        nn.InstanceNorm1d(2, affine=True), nn.BatchNorm1d(2, momentum=None, track_running_stats=False),
    )),
    "decoder": (IMAGE, lambda: nn.Sequential(
        nn.ConvTranspose2d(4, 8, (2, 3), (1, 2), 1, (0, 1), 2), nn.InstanceNorm2d(8, track_running_stats=True),
        nn.PixelShuffle(2), nn.Upsample((5, 9), mode="bilinear"), nn.Upsample(scale_factor=2), nn.ZeroPad2d(1),
    )),
    "volumes": ((2, 3, 4, 5), lambda: nn.Sequential(
        nn.Conv3d(2, 3, 2, padding=1), nn.BatchNorm3d(3), nn.MaxPool3d(2), nn.ConvTranspose3d(3, 1, 2, 2),
    )),
    "patches": (IMAGE, lambda: nn.Sequential(nn.Unfold(3, stride=2), nn.Linear(12, 12), nn.Fold((7, 9), 3, stride=2))),
    "frames": (IMAGE, lambda: Net(frames, nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.LSTM(12, 3, batch_first=True))),
    "lstm": (SEQUENCE, lambda: Net(whole_sequence, nn.LSTM(6, 3, 2, bidirectional=True))),
    "lstm without biases": (SEQUENCE, lambda: Net(whole_sequence, nn.LSTM(6, 1, bias=False, batch_first=True))),
    "lstm with projections": (SEQUENCE, lambda: Net(whole_sequence, nn.LSTM(6, 3, 2, proj_size=2, bidirectional=True))),
    "gru": (SEQUENCE, lambda: Net(whole_sequence, nn.GRU(6, 3, 2, bidirectional=True, batch_first=True))),
    "gru without biases": (SEQUENCE, lambda: Net(whole_sequence, nn.GRU(6, 3, bias=False))),
    "rnn": (SEQUENCE, lambda: Net(whole_sequence, nn.RNN(6, 3, 2, bidirectional=True, batch_first=True))),
    "rnn with relu": (SEQUENCE, lambda: Net(whole_sequence, nn.RNN(6, 3, nonlinearity="relu"))),
    "encoder and decoder": (SEQUENCE, lambda: Net(translated, *(nn.LSTM(n, 3, 2, batch_first=True) for n in (6, 3)))),
    "learned start": (SEQUENCE, lambda: Net(learned_start, nn.GRU(6, 3, 2, batch_first=True), nn.Embedding(2, 3))),
    "cells": (SEQUENCE, lambda: Net(cells, nn.LSTMCell(6, 3), nn.GRUCell(3, 2), nn.RNNCell(2, 3))),
    "attention": (SEQUENCE, lambda: Net(attended, nn.MultiheadAttention(6, 3, add_bias_kv=True, add_zero_attn=True))),
    "cross-attention": (SEQUENCE, lambda: Net(
        attended_apart, nn.MultiheadAttention(6, 3, kdim=2, vdim=5, batch_first=True)
    )),
    "grouped queries": (SEQUENCE, lambda: Net(grouped_queries, nn.Linear(6, 24))),
    "padded encoder": (SEQUENCE, lambda: Net(
        lambda x, layers: layers(x, src_key_padding_mask=is_padding(x)), encoder(False, batch_first=True)
    )),
    "causal encoder": (SEQUENCE, lambda: Net(
        lambda x, layers, mask: layers(x.transpose(0, 1), mask).transpose(0, 1),
        encoder(norm_first=True, activation="gelu"), mask=CAUSAL,
    )),
    "transformer": (SEQUENCE, lambda: Net(transformed, nn.Transformer(6, 3, 1, 1, 7, 0), mask=CAUSAL)),
}
# fmt: on


def serves_any_rows(stack):
    return list(stack._held.core.losses()[0]) == [0]


def wavy(model, x):
    out = model(x).flatten(1)
    return (out + torch.arange(out.shape[1])).sin().mean()


@pytest.mark.parametrize("name", NETWORKS)
def test_it_trains_and_predicts_as_in_pytorch(name):
    shape, make = NETWORKS[name]
    x = torch.randn(3, *shape)
    stack = assert_trains_alike([make(), make()], wavy, x, steps=2, lr=0.3)
    expected = torch.stack([module.eval()(x) for module in stack.to_modules()]).detach()
    np.testing.assert_allclose(stack.predict(x), expected, rtol=1e-4, atol=2e-5)
    assert serves_any_rows(stack)
    assert stack._networks.for_file().has_rows


def penalised(model, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(wavy(model, x), x, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square().mean()


def attacked(model, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(wavy(model, x), x)
    return wavy(model, x + 10 * slope)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        *((name, penalised) for name in ("convolutions", "decoder", "gru", "encoder and decoder", "attention")),
        *((name, attacked) for name in ("convolutions of sequences", "frames", "lstm", "transformer")),
    ],
)
def test_a_loss_may_take_derivatives_through_it(name, loss):
    shape, make = NETWORKS[name]
    assert serves_any_rows(assert_trains_alike([make()], loss, torch.randn(3, *shape)))


@pytest.mark.parametrize(
    ("layer", "loss"),
    [
        (nn.GRU, lambda model, x: torch.func.grad(lambda each: wavy(model, each))(x).square().sum()),
        (nn.LSTM, lambda model, x: checkpoint(wavy, model, x, use_reentrant=False)),
    ],
)
def test_a_recurrent_layer_may_run_under_a_transform(layer, loss):
    assert_trains_alike([Net(whole_sequence, layer(6, 3))], loss, torch.randn(3, *SEQUENCE))


def test_a_language_model_may_have_its_steps_first():
    def loss(model, tokens):
        return F.cross_entropy(model(tokens[:, :-1].T).view(-1, 9), tokens[:, 1:].T.flatten(), ignore_index=0)

    layers = nn.Embedding(9, 6), nn.LSTM(6, 3), nn.Linear(3, 9)
    module = Net(lambda tokens, table, lstm, out: out(lstm(table(tokens))[0]), *layers)
    assert serves_any_rows(assert_trains_alike([module], loss, torch.randint(9, (3, 7))))


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_the_trace_of_a_recurrent_layer_does_not_grow_with_the_sequence(layer):
    def operations(steps):
        stack = stack_after([Net(whole_sequence, layer(2, 3, 2, bidirectional=True))], wavy, torch.randn(3, steps, 2))
        return [step.op for step in stack._fitter._importers[True].last.steps]

    assert operations(4) == operations(40)
    assert operations(4).count(layer.__name__.lower()) == 4


def test_layers_take_an_input_without_rows():
    def function(x, conv, lstm, attention, table):
        steps = lstm(conv(table.weight).T)[0]
        return x @ attention(steps, steps, steps)[0]

    layers = nn.Conv1d(3, 2, 3), nn.LSTM(2, 4), nn.MultiheadAttention(4, 2), nn.Embedding(3, 7)
    assert serves_any_rows(assert_trains_alike([Net(function, *layers)], wavy, torch.randn(3, 5)))


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        (IMAGE, lambda: nn.Sequential(nn.Conv2d(4, 8, 3), nn.Dropout2d(), nn.Flatten(2), nn.Dropout1d())),
        (SEQUENCE, lambda: Net(whole_sequence, nn.LSTM(6, 3, 2, dropout=0.5))),
        (SEQUENCE, lambda: Net(whole_sequence, nn.RNN(6, 3, 2, dropout=0.5, batch_first=True))),
        (SEQUENCE, lambda: Net(attended, nn.MultiheadAttention(6, 3, 0.5))),
        (SEQUENCE, lambda: Net(transformed, nn.Transformer(6, 3, 1, 1, 7), mask=CAUSAL)),
        (SEQUENCE, lambda: nn.TransformerEncoderLayer(6, 2, 7, batch_first=True)),
    ],
)
def test_dropout_differs_by_member_and_only_in_training(shape, make):
    module, x = make(), torch.randn(3, *shape)
    stack = manyfit.Stack.from_torch([module, module], optimizer="sgd", lr=1)
    np.testing.assert_allclose(stack.predict(x)[1], module.eval()(x).detach(), rtol=1e-4, atol=2e-5)
    stack.fit(wavy, x, steps=1)
    assert any((each[0] != each[1]).any() for each in stack.to_torch().values())
    assert serves_any_rows(stack)


def test_a_padding_token_keeps_its_embedding():
    tokens = torch.tensor([[3, 3, 0], [1, 0, 0], [2, 4, 1]])
    module = Net(lambda x, table, bag: table(x) + bag(x)[:, None], nn.Embedding(5, 2, 0), nn.EmbeddingBag(5, 2))
    assert serves_any_rows(assert_trains_alike([module], wavy, tokens))
    assert not pytorch_after(module, wavy, tokens).layers[0].weight[0].any()
