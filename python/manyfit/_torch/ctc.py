"""The CTC loss in plain operators. PyTorch's own takes the lengths out of their tensors."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from .rules import Unsupported

_NEVER = -1e30
"""The logarithm of zero, but one whose differences are numbers."""


def ctc_loss(
    _: Any,
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:
    if log_probs.ndim != 3 or targets.ndim != 2:
        raise Unsupported(
            "is given one sequence alone, or all targets joined into one",
            "Give log_probs as [steps, rows, classes], and the targets padded to [rows, longest].",
        )
    if reduction not in ("none", "mean", "sum") or not 0 <= blank < log_probs.shape[2]:
        raise ValueError(f"ctc_loss cannot take reduction={reduction!r} and blank={blank}")
    steps, labels = (torch.as_tensor(each).long().reshape(len(targets), 1) for each in (input_lengths, target_lengths))
    is_running = torch.arange(len(log_probs))[:, None, None] < steps
    log_probs = log_probs.where(is_running, 0).clamp(min=_NEVER)
    padded = targets.long().where(torch.arange(targets.shape[1]) < labels, blank)

    total = _log_likelihood(log_probs, padded, is_running, labels, blank)
    # PyTorch's gradient has this further term, which a `log_softmax` before it cancels.
    mass = log_probs.exp().where(is_running, 0).sum((0, 2))
    losses = (mass - mass.detach() - total).masked_fill(total < _NEVER / 2, 0 if zero_infinity else math.inf)
    # PyTorch fails on such lengths, which a graph cannot.
    are_valid = (steps >= 0) & (steps <= len(log_probs)) & (labels >= 0) & (labels <= targets.shape[1])
    losses = losses * torch.where(are_valid[:, 0], 1, math.nan)
    if reduction == "mean":
        return (losses / labels[:, 0].clamp(min=1)).mean()
    return losses.sum() if reduction == "sum" else losses


def _log_likelihood(log_probs: Any, targets: Any, is_running: Any, labels: Any, blank: int) -> Any:
    """Of all paths through the states, which are the labels with a blank before, between and after them."""
    states = F.pad(torch.stack([torch.full_like(targets, blank), targets], 2).flatten(1), (0, 1), value=blank)
    may_skip = states != F.pad(states, (2, 0), value=blank)[:, :-2]
    places = torch.arange(states.shape[1])
    alpha = torch.where(places == 0, 0, _NEVER).expand(states.shape)
    emitted = log_probs.gather(2, states.expand(len(log_probs), -1, -1))
    for emission, runs in zip(emitted, is_running, strict=True):
        earlier = F.pad(alpha, (2, 0), value=_NEVER)
        ways = torch.stack([alpha, earlier[:, 1:-1], earlier[:, :-2].where(may_skip, _NEVER)], 2)
        alpha = (ways.logsumexp(2) + emission).where(runs, alpha)
    return alpha.where((places == 2 * labels) | (places == 2 * labels - 1), _NEVER).logsumexp(1)
