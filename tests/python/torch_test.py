from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

from manyfit import InputError, Stack

torch.manual_seed(0)
X, Y = torch.randn(32, 5), torch.randn(32, 2)


def network():
    return nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))


def test_steps_from_torchs_weights_are_torchs():
    modules, rates = [network() for _ in range(3)], [0.001, 0.01, 0.03]
    stack = Stack.from_torch(stack_module_state(modules), activation="tanh", lr=rates)
    optimizers = [torch.optim.Adam(module.parameters(), lr) for module, lr in zip(modules, rates, strict=True)]
    for _ in range(5):
        out = torch.from_numpy(stack.forward(X)).requires_grad_()
        (out - Y).square().mean(dim=(1, 2)).sum().backward()
        by_x = stack.backward(out.grad)
        stack.step()

        x = X.clone().requires_grad_()
        for module, optimizer in zip(modules, optimizers, strict=True):
            optimizer.zero_grad()
            nn.functional.mse_loss(module(x), Y).backward()
            optimizer.step()
        np.testing.assert_allclose(by_x, x.grad, atol=1e-6)
    torch.testing.assert_close(stack.to_torch(), stack_module_state(modules)[0], atol=1e-5, rtol=0)


def test_weights_run_under_vmap_with_a_modules_own_names():
    module = nn.Sequential(OrderedDict(zip(["stem", "a", "middle", "b", "head"], network(), strict=True)))
    stack = Stack(members=4, inputs=5, hidden=[8, 8], outputs=2, activation="tanh")
    parameters = stack.to_torch(like=stack_module_state([module]))
    out = vmap(lambda own: functional_call(module, own, X))(parameters)
    np.testing.assert_allclose(out, stack.predict(X), atol=1e-5)


def test_what_is_no_stack_is_refused():
    with pytest.raises(InputError, match="members on the first axis"):
        Stack.from_torch(network().state_dict())
    with pytest.raises(InputError, match="dense layers"):
        Stack.from_torch(stack_module_state([nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3))]))
    with pytest.raises(InputError, match="running_mean"):
        Stack.from_torch(stack_module_state([nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3, affine=False))]))
    for after in (nn.Linear(3, 1), nn.LayerNorm(3, bias=False)):
        with pytest.raises(InputError, match="Make it with a bias"):
            Stack.from_torch(stack_module_state([nn.Sequential(nn.Linear(2, 3, bias=False), after)]))
    with pytest.raises(InputError, match="do not follow"):
        Stack.from_torch(stack_module_state([nn.Sequential(nn.Linear(2, 3), nn.Linear(4, 1))]))
    with pytest.raises(InputError, match="In like"):
        Stack(inputs=5).to_torch(like=stack_module_state([network()]))
