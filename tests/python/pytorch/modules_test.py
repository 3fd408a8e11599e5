"""Modules as users write them go into a stack, train as they would alone, and come back whole."""

import copy
import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from stepping import assert_trains_alike, pytorch_after, stack_after
from torch import nn
from torch.nn.utils import parametrizations

import manyfit


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def regress(model, x, y):
    return F.mse_loss(model(x), y)


def data(*shape):
    return torch.randn(6, *shape or [4]), torch.randn(6, 2)


def ending(*layers, width=4):
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, 2))


@dataclass
class Settings:
    scale: float
    grid: np.ndarray


class Attributes(nn.Module):
    """All of them are made anew for each member, and are equal."""

    def __init__(self):
        super().__init__()
        self.out, self.gain = nn.Linear(4, 2), nn.Parameter(torch.rand(()))
        self.settings, self.table = Settings(2.0, np.arange(4, dtype=np.float32)), {"shift": [torch.arange(4.0)]}
        self.steps = [lambda x: x * self.gain, partial(F.leaky_relu, negative_slope=0.3), self.shifted]
        self.out.register_forward_hook(lambda module, inputs, output: output * self.gain)

    def shifted(self, x):
        return x + self.table["shift"][0] - torch.from_numpy(self.settings.grid) * self.settings.scale

    def forward(self, x):
        for step in self.steps:
            x = step(x)
        self.last = self.out(x)
        return self.last


class States(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 2)
        self.teacher = nn.Linear(4, 2).requires_grad_(False)
        self.register_buffer("centre", torch.zeros(4))
        self.register_buffer("largest", torch.zeros(4))
        self.register_buffer("history", torch.zeros(3, 2))
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("used", torch.rand(4) > 0.5)
        self.register_buffer("scratch", torch.rand(2), persistent=False)

    def forward(self, x):
        if self.training:
            with torch.no_grad():
                self.centre = 0.9 * self.centre + 0.1 * x.mean(0)
                self.largest.data = self.largest.maximum(x.amax(0))
                self.history[self.calls[None] % 3] = self.out(x).mean(0)
                self.calls += 1
                self.teacher.weight.lerp_(self.out.weight, 0.5)
        return self.out((x - self.centre) * self.used) + self.teacher(x) * self.scratch


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.out = nn.GRUCell(4, 3), nn.Linear(3, 2)

    def forward(self, x):
        state = x.new_zeros(len(x), 3)
        for each in x.unbind(1):
            state = self.cell(each, state)
        return self.out(state)


class Padded(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True), 2)

    def forward(self, x):
        return self.encoder(x, src_key_padding_mask=(x[..., 0] > 0) & (torch.arange(3) > 0))[:, 0, :2]


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    second.bias.requires_grad_(False)
    return ending(first, nn.Tanh(), second, first)


MODULES = {
    "attributes": (Attributes, []),
    "states": (States, []),
    "tied and frozen": (tied, []),
    "in place": (lambda: ending(nn.ReLU(inplace=True), nn.Linear(4, 4), nn.SiLU(inplace=True)), []),
    "batch norm": (lambda: ending(nn.Linear(4, 4), nn.BatchNorm1d(4)), []),
    "instance norm": (lambda: ending(nn.InstanceNorm1d(2, affine=True, track_running_stats=True), width=8), [2, 4]),
    "parts in evaluation": (lambda: ending(nn.BatchNorm1d(4).eval(), nn.Dropout().eval()), []),
    "weight norm": (lambda: ending(parametrizations.weight_norm(nn.Linear(4, 4))), []),
    "spectral norm": (lambda: ending(parametrizations.spectral_norm(nn.Linear(4, 4))), []),
    "spectral norm by a hook": (lambda: ending(nn.utils.spectral_norm(nn.Linear(4, 4))), []),
    "transformer": (Padded, [3, 4]),
    "recurrent": (Recurrent, [3, 4]),
}


@pytest.mark.parametrize("name", MODULES)
def test_members_train_and_predict_as_they_would_alone(name):
    make, shape = MODULES[name]
    x, y = data(*shape)
    members = [make(), make()]
    if name == "attributes":  # whose lambdas `deepcopy` would share with PyTorch's run
        stack, expected = stack_after(members, regress, x, y, lr=0.1), members[1]
        regress(expected, x, y).backward()
        torch.optim.SGD(expected.parameters(), 0.1).step()
        torch.testing.assert_close(stack.to_modules()[1].state_dict(), expected.state_dict())
    else:
        stack = assert_trains_alike(members, regress, x, y, steps=2, lr=0.1)
    expected = torch.stack([module.eval()(x.clone()) for module in stack.to_modules()]).detach()
    np.testing.assert_allclose(stack.predict(x), expected, rtol=1e-4, atol=1e-5)


def test_a_module_in_evaluation_mode_trains_in_training_mode():
    module, (x, y) = ending(nn.BatchNorm1d(4)), data()
    (trained,) = stack_after([copy.deepcopy(module).eval()], regress, x, y).to_modules()
    torch.testing.assert_close(trained.state_dict(), pytorch_after(module, regress, x, y).state_dict())
    assert not trained.training


def test_modules_come_back_with_their_ties_types_and_flags():
    members = nn.ModuleList(nn.Sequential(tied(), States(), nn.Dropout().eval()).half() for _ in range(2))
    stack = manyfit.Stack.from_torch(members)
    tensors = stack.to_torch()
    assert tensors.keys() == {*members[0].state_dict(), "1.scratch"}
    assert [tensors[name].dtype for name in ("0.2.weight", "1.calls", "1.used")] == [torch.half, torch.long, torch.bool]
    for given, back in zip(members, stack.to_modules(), strict=True):
        torch.testing.assert_close(back.state_dict(), given.state_dict(), rtol=0, atol=0)
        assert torch.equal(back[1].scratch, given[1].scratch)
        assert back[0][0].weight is back[0][2].weight
        assert [each.requires_grad for each in back.parameters()] == [each.requires_grad for each in given.parameters()]
        assert [each.training for each in back.modules()] == [each.training for each in given.modules()]


def test_float64_is_noticed_and_may_meet_constants_of_its_own_type():
    members, (x, y) = [ending().double()], data()
    mixing = torch.randn(2, 2, dtype=torch.float64)

    def loss(model, x, y):
        return F.mse_loss(model(x) @ mixing, y)

    with pytest.warns(manyfit.Notice, match="float32"):
        (trained,) = stack_after(members, loss, x, y).to_modules()
    expected = pytorch_after(members[0], loss, x.double(), y.double())
    torch.testing.assert_close(trained.state_dict(), expected.state_dict(), rtol=1e-5, atol=1e-5)


def test_the_users_modules_data_and_generator_stay_as_they_were():
    module, (x, y) = ending(nn.ReLU(inplace=True), nn.Dropout(), nn.BatchNorm1d(4)), data()
    before = copy.deepcopy((module.state_dict(), x, torch.get_rng_state()))
    with torch.no_grad():
        stack_after(iter([module, module]), regress, x, y).predict(x)
    torch.testing.assert_close((module.state_dict(), x, torch.get_rng_state()), before, rtol=0, atol=0)
    assert module.training and all(each.grad is None for each in module.parameters())
    with pytest.raises(ValueError, match="scale"):  # so its checks are on again
        torch.distributions.Normal(0, -1)


def test_a_pickled_stack_traces_and_gives_modules():
    members, (x, y) = [States(), States()], data()
    stack = pickle.loads(pickle.dumps(stack_after(members, regress, x, y, lr=0.1)))
    stack.fit(regress, x, y, steps=1, batch_size=len(x), no_shuffle=True, quiet=True)
    expected = pytorch_after(members[1], regress, x, y, steps=2, lr=0.1)
    torch.testing.assert_close(stack.to_modules()[1].state_dict(), expected.state_dict())


@pytest.mark.parametrize(
    "loss",
    [
        lambda model, x, step: model.bias.sum() * step,
        lambda model, step, x: model.bias.sum() * torch.arange(4.0)[step],
        lambda model, *batch, step=None: (
            model.bias * torch.where(step < 2, step, 2)[None],
            {"rows": 6, "late": step > 0},
        ),
    ],
)
def test_a_loss_may_ask_for_the_step(loss):
    module = nn.Linear(4, 1)
    stack = stack_after([module], loss, data()[0], steps=3)
    torch.testing.assert_close(stack.to_torch()["bias"][0], module.bias.detach() - (0 + 1 + 2))


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0, 1, 1], [0, -100, 1, 0, -100, 1]])
def test_labels_of_the_data_may_be_ignored_and_smoothed(labels, smoothing):
    def loss(model, x, y):
        return F.cross_entropy(model(x), y, label_smoothing=smoothing)

    assert_trains_alike([ending()], loss, data()[0], torch.tensor(labels))


@pytest.mark.parametrize("places", [[0, 1, 1, 0, 1, 1], [0, -1, 1, -2, -1, 1]])
def test_an_index_of_the_data_may_count_from_the_end(places):
    def loss(model, x, y):
        return model(x)[torch.arange(len(x)), y].square().sum() / len(x)

    assert_trains_alike([ending()], loss, data()[0], torch.tensor(places))
