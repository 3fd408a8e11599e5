"""PyTorch in eager mode, with its fused Adam."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from peers import LAST_STEPS, Job
from workloads import LEARNING_RATE, Workload

Tensor = Any
Forward = Callable[[dict[str, Tensor], Tensor], Tensor]


def _network(workload: Workload) -> nn.Sequential:
    network = nn.Sequential()
    for fan_in, fan_out in workload.layers:
        network.extend([nn.Linear(fan_in, fan_out), nn.ReLU()])
    return network[:-1]


class _Problem:
    def __init__(self, workload: Workload, device: str, precision: str) -> None:
        torch.set_float32_matmul_precision({"fp32": "highest", "tf32": "high"}[precision])
        torch.manual_seed(0)
        torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports much, which is not to be timed
        self.x, self.y = (torch.as_tensor(array, device=device) for array in workload.data())
        self.batches = torch.as_tensor(workload.batches(), device=device).long()
        self.loss = nn.functional.mse_loss
        if workload.loss == "cross-entropy":
            self.loss, self.y = nn.functional.cross_entropy, self.y.long()

    def train(self, parameters: Iterable[Tensor], forward: Callable[[Tensor], Tensor], batches: Tensor) -> float:
        """`batches` is [steps, batch_size] for one member, or [steps, members, batch_size] for a stack."""
        members = batches[0].numel() // batches.shape[-1]
        optimizer = torch.optim.Adam(parameters, lr=LEARNING_RATE, fused=True)
        losses = []
        for rows in batches:
            loss = self.loss(forward(self.x[rows]).flatten(0, -2), self.y[rows.flatten()])
            optimizer.zero_grad()
            (loss if members == 1 else loss * members).backward()  # the sum of the members' own means
            optimizer.step()
            losses.append(loss.detach())
        return float(torch.stack(losses[-LAST_STEPS:]).mean())


def _stacked(workload: Workload, device: str, precision: str, forward: Forward) -> Job:
    problem = _Problem(workload, device, precision)
    batches = problem.batches.transpose(0, 1).contiguous()
    initial, _ = torch.func.stack_module_state([_network(workload) for _ in range(workload.members)])

    def job() -> float:
        stack = {name: values.detach().to(device, copy=True).requires_grad_() for name, values in initial.items()}
        return problem.train(stack.values(), lambda x: forward(stack, x), batches)

    return job


def loop(workload: Workload, device: str, precision: str) -> Job:
    """A Python loop over the members."""
    problem = _Problem(workload, device, precision)

    def train_one(batches: Tensor) -> float:
        network = _network(workload).to(device)
        return problem.train(network.parameters(), network, batches)

    return lambda: sum(map(train_one, problem.batches)) / workload.members


def vmap(workload: Workload, device: str, precision: str) -> Job:
    """torch.func.vmap over `stack_module_state`."""
    outline = _network(workload).to("meta")
    forward = torch.func.vmap(lambda own, x: torch.func.functional_call(outline, own, x))
    return _stacked(workload, device, precision, forward)


def bmm(workload: Workload, device: str, precision: str) -> Job:
    """Batched products written by hand, which saves vmap's own overhead."""

    def forward(stack: dict[str, Tensor], x: Tensor) -> Tensor:
        tensors = list(stack.values())
        for index, (weight, bias) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
            x = torch.baddbmm(bias.unsqueeze(1), torch.relu(x) if index > 0 else x, weight.transpose(1, 2))
        return x

    return _stacked(workload, device, precision, forward)
