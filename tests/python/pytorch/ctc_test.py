"""The CTC loss is written in plain operators, so only these tests hold it to PyTorch's own."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from stepping import assert_trains_alike
from torch import nn

import manyfit

X = torch.randn(6, 7, 3, generator=torch.Generator().manual_seed(0))
TARGETS = torch.tensor([[1, 2, 3], [2, 2, 1], [3, -1, -1], [-1, -1, -1], [1, 1, 1], [3, 1, 9]])
STEPS, LABELS = torch.tensor([7, 4, 1, 5, 5, 6], dtype=torch.int32), torch.tensor([3, 3, 1, 0, 3, 2])


def loss_with(normalises=True, **options):
    def loss(model, x, *rest):
        scores = model(x).transpose(0, 1)
        return nn.CTCLoss(**options)(scores.log_softmax(2) if normalises else scores, *rest).sum() / 10

    return loss


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, STEPS),
        ({"reduction": "sum", "blank": 4}, STEPS),
        ({"reduction": "none", "normalises": False}, STEPS),
        ({"zero_infinity": True}, STEPS.clamp(max=3)),
    ],
)
def test_value_and_gradient_are_pytorchs(options, steps):
    torch.manual_seed(0)
    module, loss, data = nn.Linear(3, 5), loss_with(**options), (X, TARGETS, steps, LABELS)
    stack = assert_trains_alike([module], loss, *data)
    assert list(stack._held.core.losses()[0]) == [0]  # one graph for any rows
    ours = manyfit.Stack.from_torch([module]).evaluate(loss, *data)
    np.testing.assert_allclose(ours, loss(module, *data).item(), rtol=1e-5)


def test_too_few_steps_cost_infinity_and_too_many_give_no_number():
    stack = manyfit.Stack.from_torch([nn.Linear(3, 5)])
    assert np.isposinf(stack.evaluate(loss_with(), X, TARGETS, STEPS.clamp(max=3), LABELS))
    assert np.isnan(stack.evaluate(loss_with(), X, TARGETS, STEPS + 1, LABELS))


def test_joined_targets_are_refused():
    def loss(model, x, targets, *lengths):
        return F.ctc_loss(model(x).transpose(0, 1), targets.flatten(), *lengths)

    with pytest.raises(manyfit.InputError, match="padded"):
        manyfit.Stack.from_torch([nn.Linear(3, 5)]).evaluate(loss, X, TARGETS, STEPS, LABELS)
