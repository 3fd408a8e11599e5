"""What a user would do without manyfit, in float64, and small networks to do it to."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from manyfit import Stack

SGD = {"optimizer": "sgd", "momentum": 0, "lr": 0.05}


def perceptrons(count=3, inputs=3, outputs=2, dropout=0.0, seed=0):
    torch.manual_seed(seed)
    return [
        nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs)) for _ in range(count)
    ]


def table(rows=40, seed=0):
    x = torch.randn(rows, 3, generator=torch.Generator().manual_seed(seed))
    return x, torch.stack([x[:, 0] * x[:, 1], x[:, 2].sin()], 1)


def mse(model, x, y):
    return F.mse_loss(model(x), y)


def wide(array):
    tensor = torch.as_tensor(array)
    return tensor.double() if tensor.is_floating_point() else tensor


def trained_alone(module, loss, data, epochs, batch_size, optimizer=None):
    """The module after that training in order, and its loss at each step."""
    module, losses = copy.deepcopy(module).double(), []
    optimizer = optimizer(module) if optimizer else torch.optim.SGD(module.parameters(), SGD["lr"])
    for _ in range(epochs):
        for batch in list(zip(*(wide(each).split(batch_size) for each in data), strict=True)) or [()]:
            optimizer.zero_grad()
            value = loss(module, *batch)
            value = value[0] if isinstance(value, tuple) else value
            value.backward()
            optimizer.step()
            losses.append(value.item())
    return module, losses


def assert_trains_as_a_loop(modules, loss, *data, epochs=2, batch_size=16, theirs=None, tolerance=2e-5, **options):
    """`theirs` makes a module's optimizer. Returns the stack."""
    stack = Stack.from_torch(modules, **(options or SGD))
    stack.fit(loss, *data, epochs=epochs, batch_size=batch_size, no_shuffle=True)
    for member, (module, ours) in enumerate(zip(modules, stack.to_modules(), strict=True)):
        own = [each.values[member] if type(each).__name__ == "PerMember" else each for each in data]
        expected, _ = trained_alone(module, loss, own, epochs, batch_size, theirs)
        assert any((a != b).any() for a, b in zip(module.parameters(), ours.parameters(), strict=True))
        torch.testing.assert_close(
            ours.state_dict(), expected.state_dict(), atol=tolerance, rtol=tolerance, check_dtype=False
        )
    return stack


def assert_same_bits(stack, other):
    for (name, ours), theirs in zip(stack.to_torch().items(), other.to_torch().values(), strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=name)
