"""Jobs with convolutions, recurrent layers or attention, written as in their fields and held to a loop."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from loops import SGD, assert_trains_as_a_loop, mse
from torch import nn

import manyfit
from manyfit import Stack, per_member


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def classify(model, x, labels):
    return F.cross_entropy(model(x), labels)


def stripes(rows=24, side=8):
    """Along one axis or the other, which no crop or flip changes."""
    labels, waves = torch.arange(rows) % 2, (torch.arange(side) % 2 * 2.0 - 1).expand(side, side)
    return torch.stack([waves, waves.T])[labels, None] + torch.randn(rows, 3, side, side) / 2, labels


def augmented(x):
    rows, side = len(x), x.shape[-1]
    x = F.pad(torch.where(torch.rand(rows, 1, 1, 1) < 0.5, x.flip(-1), x), (2, 2, 2, 2), "reflect")
    top, left = torch.randint(5, (2, rows, 1, 1))
    places = torch.arange(side)
    return x[torch.arange(rows)[:, None, None], :, top + places[:, None], left + places].permute(0, 3, 1, 2)


def assert_learns_with_augmentation(stack, loss, x, labels, **options):
    stack.fit(lambda model, x, labels: loss(model, augmented(x), labels), x, labels, epochs=30, batch_size=8, **options)
    assert (stack.predict(x).argmax(-1) == labels.numpy()).mean() > 0.95


def test_shadow_models_on_halves_of_the_data():
    class Block(nn.Module):
        def __init__(self, inputs, width, stride):
            super().__init__()
            self.norms = nn.ModuleList([nn.BatchNorm2d(inputs), nn.BatchNorm2d(width)])
            self.first = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
            self.second = nn.Conv2d(width, width, 3, 1, 1, bias=False)
            self.skip = nn.Conv2d(inputs, width, 1, stride, bias=False)

        def forward(self, x):
            x = F.relu(self.norms[0](x))
            return self.second(F.relu(self.norms[1](self.first(x)))) + self.skip(x)

    def wide_resnet():
        head = nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 2)
        return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), Block(4, 6, 2), *head)

    (x, labels), modules = stripes(), [wide_resnet(), wide_resnet()]
    assert_trains_as_a_loop(modules, classify, x, labels)
    stack = Stack.from_torch(modules, lr=0.02, average=0.8)
    assert_learns_with_augmentation(stack, classify, x, labels, row_sets=[range(16), range(8, 24)])


def test_a_seed_study_with_a_frozen_whitening_layer():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.whiten = nn.Conv2d(3, 6, 2)
            self.whiten.weight.requires_grad = False
            self.conv, self.residual = (nn.Conv2d(n, 4, 3, padding="same", bias=False) for n in (6, 4))
            self.norm, self.head = nn.BatchNorm2d(4, eps=1e-12, momentum=0.4), nn.Linear(4, 2, bias=False)

        def forward(self, x):
            x = F.gelu(self.norm(F.max_pool2d(self.conv(F.gelu(self.whiten(x))), 2)))
            return self.head(F.max_pool2d(x + F.celu(self.residual(x)), 3).flatten(1)) / 2

    def smoothed(model, x, labels):
        return F.cross_entropy(model(x), labels, label_smoothing=0.2, reduction="none").sum() / 8

    x, labels = stripes()
    assert_learns_with_augmentation(assert_trains_as_a_loop([Net(), Net()], smoothed, x, labels), smoothed, x, labels)


def test_a_zoo_of_lenets_that_records_its_accuracy():
    def lenet():
        features = nn.Conv2d(3, 4, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 5, 2), nn.Tanh(), nn.AvgPool2d(2)
        return nn.Sequential(*features, nn.Flatten(), nn.Linear(5, 2), nn.LogSoftmax(1))

    def loss(model, x, labels):
        out = model(x)
        return F.nll_loss(out, labels), {"accuracy": (out.argmax(1) == labels).float().mean()}

    x, labels = stripes(side=11)
    stack = assert_trains_as_a_loop([lenet(), lenet()], loss, x, labels)
    assert (stack.fit(loss, x, labels, epochs=60)["accuracy"][:, -1] == 1).all()


def test_point_clouds_with_a_learned_rotation():
    class PointNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.stems = nn.ModuleList(nn.Sequential(nn.Conv1d(3, 8, 1), nn.BatchNorm1d(8), nn.ReLU()) for _ in "ab")
            self.turn, self.out = nn.Linear(8, 9), nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.Linear(6, 3))

        def forward(self, points):
            turn = self.turn(torch.max(self.stems[0](points), 2, keepdim=True)[0].view(-1, 8))
            turn = (turn + torch.eye(3).view(1, 9).repeat(len(points), 1)).view(-1, 3, 3)
            turned = torch.bmm(points.transpose(2, 1), turn).transpose(2, 1)
            return F.log_softmax(self.out(F.max_pool1d(self.stems[1](turned), points.shape[2]).flatten(1)), 1), turn

    def loss(model, points, labels):
        out, turn = model(points)
        return F.nll_loss(out, labels) + 1e-3 * torch.norm(turn @ turn.mT - torch.eye(3), dim=(1, 2)).mean()

    assert_trains_as_a_loop([PointNet(), PointNet()], loss, torch.randn(24, 3, 10), torch.randint(3, (24,)))


def test_runoff_with_a_static_input_gate():
    class EntityAware(nn.Module):
        def __init__(self):
            super().__init__()
            self.static, self.gates, self.out = nn.Linear(2, 4), nn.Linear(7, 12), nn.Linear(4, 1)

        def forward(self, weather, basin):
            admitted, h = torch.sigmoid(self.static(basin)), weather.new_zeros(len(basin), 4)
            c = torch.zeros_like(h)
            for day in weather.transpose(0, 1):
                kept, shown, new = self.gates(torch.cat([day, h], 1)).chunk(3, 1)
                c = torch.sigmoid(kept) * c + admitted * torch.tanh(new)
                h = torch.sigmoid(shown) * torch.tanh(c)
            return self.out(h)

    def efficiency(model, weather, basin, flow, spread):
        return ((model(weather, basin) - flow) ** 2 / (spread + 0.1) ** 2).mean()

    data = torch.randn(24, 9, 3), torch.randn(24, 2), torch.randn(24, 1), torch.rand(24, 1) + 1
    assert_trains_as_a_loop([EntityAware(), EntityAware()], efficiency, *data)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.linear = nn.LSTM(3, 5, batch_first=True), nn.Conv1d(5, 1, 1)
        self.lstm.flatten_parameters()

    def forward(self, x):
        first = (x.new_zeros(1, len(x), 5), x.new_zeros(1, len(x), 5))
        return self.linear(self.lstm(x, first)[0].transpose(2, 1)).transpose(2, 1)


def test_granger_causes_with_a_network_for_each_series():
    def loss(model, past, following):
        ridge = model.linear.weight.square().sum() + model.lstm.weight_hh_l0.square().sum()
        return mse(model, past, following) + 0.01 * ridge + 0.02 * torch.norm(model.lstm.weight_ih_l0, dim=0).sum()

    series = torch.randn(24, 8, 3)
    targets = per_member(series[:, 1:].permute(2, 0, 1)[..., None])
    assert_trains_as_a_loop([Forecaster() for _ in range(3)], loss, series[:, :-1], targets)


def enhancer():
    def block(inputs, size):
        return nn.Conv1d(inputs, 5, size, padding="same"), nn.BatchNorm1d(5), nn.ReLU(), nn.MaxPool1d(2)

    return nn.Sequential(*block(4, 7), *block(5, 3), nn.Flatten(), nn.Linear(20, 2))


class Grokker(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.place, self.out = nn.Embedding(7, 8), nn.Embedding(2, 8), nn.Linear(8, 7)
        self.blocks = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True), 2)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(2, dtype=self.out.weight.dtype)
        return self.out(self.blocks(self.token(tokens) + self.place(torch.arange(2)), mask)[:, -1])


def bases():
    return F.one_hot(torch.randint(4, (24, 19)), 4).float().mT, torch.randn(24, 2)


def sums():
    pairs = torch.randint(7, (24, 2))
    return pairs, pairs.sum(1) % 7


def series():
    return torch.randn(24, 6, 3), torch.randn(24, 6, 1)


@pytest.mark.parametrize(
    ("make", "loss", "data"), [(enhancer, mse, bases), (Grokker, classify, sums), (Forecaster, mse, series)]
)
def test_genomics_grokking_and_forecasts_outlive_their_process(make, loss, data, tmp_path):
    (x, y), path = data(), tmp_path / "stack.safetensors"
    stack = assert_trains_as_a_loop([make(), make()], loss, x, y)
    expected = torch.stack([module.eval()(x[:5]) for module in stack.to_modules()]).detach()
    stack.save(path)
    others = manyfit.load(path), manyfit.load(path, like=make()), pickle.loads(pickle.dumps(stack))
    for each in (stack, *others):
        np.testing.assert_allclose(each.predict(x[:5]), expected, atol=1e-5)
        each.fit(None, x, y, epochs=1, batch_size=10)
    for each in others:
        for name in stack.to_torch():
            np.testing.assert_array_equal(each.get(name), stack.get(name))


@pytest.mark.parametrize(("make", "data"), [(enhancer, bases), (Grokker, sums), (Forecaster, series)])
def test_they_train_in_a_loop_of_ones_own(make, data):
    (x, _), modules = data(), [make(), make()]
    stack = Stack.from_torch(modules)
    together = stack.as_module()
    for module in (together, *modules):
        optimizer = torch.optim.SGD(module.parameters(), SGD["lr"])
        module(x).sin().sum().div(24).backward()
        optimizer.step()
    for ours, theirs in zip(stack.to_modules(), modules, strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
