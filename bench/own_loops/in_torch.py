"""python -m own_loops.in_torch CASE REPEATS: one loop in PyTorch, around `vmap` and around a stack's module."""

import copy
import json
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import nn

import manyfit

from . import MODULES, RATE, Case, time_steps

ACTIONS = 6


def network(widths: tuple[int, ...]) -> nn.Module:
    if widths:
        return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])
    blocks = [(nn.Conv2d(*pair, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for pair in pairwise((1, 8, 16))]
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten(), nn.Linear(256, 10))


def loop(case: Case, members: Callable[[Any], Any], parameters: Iterable[Any]) -> Callable[[], Any]:
    """With PyTorch's quickest Adam, so that the optimizer hides little of the difference."""
    torch.manual_seed(1)
    rows = (case.members, case.rows) if case.has_own_rows else (case.rows,)
    x, y = torch.randn(*rows, *(case.widths[:1] or (1, 16, 16))), torch.randn(*rows, *(case.widths[-1:] or (10,)))
    actor = network((x.shape[-1] - ACTIONS, 64, ACTIONS))
    optimizer, actors = (torch.optim.Adam(each, RATE, fused=True) for each in (parameters, actor.parameters()))

    def step() -> Any:
        optimizer.zero_grad()
        loss = (members(x) - y).square().mean()
        loss.backward()
        optimizer.step()
        if case.is_for_actor:
            actors.zero_grad()
            states = x[:, ACTIONS:]
            (-members(torch.cat([actor(states).tanh(), states], 1)).mean()).backward(inputs=[*actor.parameters()])
            actors.step()
        return loss.detach()

    return step


def programs(case: Case) -> dict[str, Callable[[], Any]]:
    torch.manual_seed(0)
    modules = [network(case.widths) for _ in range(case.members)]
    (parameters, _), shell = torch.func.stack_module_state(modules), copy.deepcopy(modules[0]).to("meta")
    batched = torch.vmap(
        lambda own, x: torch.func.functional_call(shell, own, x), (0, 0 if case.has_own_rows else None)
    )
    module = manyfit.Stack.from_torch(modules, devices="cpu").as_module()
    return {
        "vmap": loop(case, lambda x: batched(parameters, x), parameters.values()),
        "module": loop(case, lambda x: module(manyfit.per_member(x) if case.has_own_rows else x), module.parameters()),
    }


if __name__ == "__main__":
    print(json.dumps(time_steps(programs(MODULES[sys.argv[1]]), int(sys.argv[2]), lambda _, loss: loss.item())))
