"""One step of plain gradient descent, by a stack and by PyTorch. With a rate of one, weights show their gradients."""

import copy

import torch

import manyfit

DESCENT = {"optimizer": "sgd", "momentum": 0, "lr": 1, "devices": "cpu"}


def stack_after(modules, loss, *data, steps=1, **options):
    stack = manyfit.Stack.from_torch(modules, **DESCENT | options)
    batches = {"batch_size": len(data[0]), "no_shuffle": True} if data else {}
    stack.fit(loss, *data, steps=steps, quiet=True, **batches)
    return stack


def pytorch_after(module, loss, *data, steps=1, lr=1):
    module = copy.deepcopy(module)
    optimizer = torch.optim.SGD(module.parameters(), lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(module, *(each.clone() for each in data)).backward()
        optimizer.step()
    return module


def assert_trains_alike(modules, loss, *data, steps=1, lr=1):
    stack = stack_after(modules, loss, *data, steps=steps, lr=lr)
    ours = stack.to_torch()
    for member, module in enumerate(modules):
        for name, expected in pytorch_after(module, loss, *data, steps=steps, lr=lr).state_dict().items():
            torch.testing.assert_close(
                ours[name][member],
                expected,
                rtol=1e-4,
                atol=2e-5,
                equal_nan=True,
                msg=lambda text: f"{name}: {text}",  # noqa: B023
            )
    return stack
