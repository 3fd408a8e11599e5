"""Each operator that the importer knows, against PyTorch in value and gradient."""

import inspect

import numpy as np
import pytest
import torch
from operator_cases import CASES, COUNT, DRAWS, operands
from scipy import stats
from stepping import assert_trains_alike, stack_after
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from manyfit._torch import operations


class Case(nn.Module):
    """Its loss leaves the function's results in buffers, and weighs each of their elements differently."""

    def __init__(self, function):
        super().__init__()
        self.function, self.names, given = function, list(inspect.signature(function).parameters), operands()
        self.offset = nn.Parameter(torch.zeros(()))  # for functions without a gradient
        for name in self.names:
            if given[name].is_floating_point():
                self.register_parameter(name, nn.Parameter(given[name]))
            else:
                self.register_buffer(name, given[name])
        for place, result in enumerate(self.results()):
            self.register_buffer(f"result_{place}", torch.zeros(result.shape))

    def results(self):
        return tree_leaves(self.function(*[getattr(self, name) for name in self.names]))

    def loss(self):
        total = self.offset
        for place, result in enumerate(self.results()):
            getattr(self, f"result_{place}").copy_(result.detach())
            if result.requires_grad:
                weights = np.cos(place + np.arange(result.numel(), dtype=np.float32)).reshape(result.shape)
                total = total + (result * torch.tensor(weights)).sum()
        return total


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name):
    assert_trains_alike([Case(CASES[name])], Case.loss)


class Draws(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("last", torch.zeros(2, COUNT))

    def keep(self, draws):
        self.last = torch.stack([self.last[1], draws.float()])
        return self.scale**2


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_pytorchs_law_and_differ_by_member_and_step(name):
    draw = DRAWS[name]
    stack = stack_after([Draws(), Draws()], lambda model: model.keep(draw(torch.zeros(COUNT))), steps=2, seed=1)
    samples = stack.to_torch()["last"].flatten(0, 1)
    torch.manual_seed(0)
    expected = torch.cat([draw(torch.zeros(COUNT)).float() for _ in samples])
    assert stats.ks_2samp(samples.flatten().round(decimals=4), expected.round(decimals=4)).pvalue > 1e-4
    if name != "randperm":  # whose samples share the range that is subtracted
        assert np.abs(stats.spearmanr(samples, axis=1).statistic - np.eye(4)).max() < 0.07


class Witness(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.add(func.overloadpacket.__name__.removesuffix("_"))
        return func(*args, **kwargs or {})


def test_no_operation_goes_untested():
    cases = [Case(function) for function in CASES.values()]
    with Witness() as witness:
        for case in cases:
            case.results()
        for draw in DRAWS.values():
            draw(torch.zeros(COUNT))
    assert set(operations()) - witness.seen == set()
