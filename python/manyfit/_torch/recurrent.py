"""`nn.LSTM`, `nn.GRU` and `nn.RNN`. PyTorch unrolls them above the recorder, so the guard hands them over whole.

Each layer and direction of an LSTM or a GRU becomes one step of the trace, whatever the length of the sequence.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from .._trace import indexing, layers, ops
from .._trace.trace import Value
from .recorder import Recorder, users_line, without_onednn
from .rules import PACKED, Unsupported
from .tensors import has_value


class _Recomputed(torch.autograd.Function):
    """Its backward runs the forward again. So a derivative that the loss takes reads nothing that the recorder has
    not seen, and only such a loss pays for unrolling."""

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *tensors: Any) -> Any:
        ctx.run = run
        ctx.save_for_backward(*tensors)
        return tuple(each.clone() for each in run(*tensors))  # a view could not be changed in place

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad(), without_onednn():
            tensors = [each.view_as(each) for each in ctx.saved_tensors]  # apart, if one was made of another
            total = sum((y * dy).sum() for y, dy in zip(ctx.run(*tensors), gradients, strict=True))
            wanted = [each for each in tensors if each.requires_grad]
            found = iter(torch.autograd.grad(total, wanted, create_graph=create_graph))
        return None, *(next(found) if each.requires_grad else None for each in tensors)


def _formulas(x: Value, states: Sequence[Value], weights: Sequence[Value], reverse: bool) -> list[Value]:
    """Of each step's h, with the steps first, and of the last states."""
    steps, x = x.shape[0], ops.moveaxis(x, 0, 1)
    biases = weights[2:] or [ops.full(x.trace, weights[0].shape[:1], 0)] * 2
    if len(states) == 2:
        found = layers.lstm(x, [*weights[:2], biases[0] + biases[1]], states[0], states[1], reverse)
    else:
        found = layers.gru(x, [*weights[:2], *biases], states[0], reverse)
    places = (0 if reverse else steps - 1, steps)[: len(states)]
    return [ops.moveaxis(ops.slice_axis(found, 1, 0, steps), 1, 0), *(indexing.select(found, 1, at) for at in places)]


def _one_direction(
    recorder: Recorder, func: Any, x: Any, states: Sequence[Any], weights: Sequence[Any], reverse: bool
) -> Sequence[Any]:
    count = len(states)

    def run(x: Any, *others: Any) -> list[Any]:
        first, own = [each[None] for each in others[:count]], others[count:]
        given = x.flip(0) if reverse else x
        arguments = given, first if count > 1 else first[0], own, len(own) > 2, 1, 0.0, True, False, False
        compute = partial(func, *arguments)
        h, *last = compute() if torch.is_grad_enabled() or not reads else recorder.blanks.call(func, compute, arguments)
        return [h.flip(0) if reverse else h, *(each[0] for each in last)]

    recorder.trace.line = users_line()
    with torch._C._DisableTorchDispatch():
        values = [recorder.operand(each) for each in (x, *states, *weights)]
        reads = any(each.reads for each in values)
        results: Sequence[Any] = _Recomputed.apply(run, x, *states, *weights)
        recorder.bind_whole(results, _formulas(values[0], values[1 : 1 + count], values[1 + count :], reverse))
    return results


def _is_transformed() -> bool:
    """By `torch.func`, forward derivatives or `checkpoint`, each of which must see PyTorch's own operators."""
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return True
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):  # which fails if there are any
            return False
    except RuntimeError:
        return True


def recurrent(recorder: Recorder, func: Any, *arguments: Any) -> Any:
    """`func` is `torch.lstm`, `torch.gru`, `torch.rnn_tanh` or `torch.rnn_relu`."""
    if not isinstance(arguments[3], bool):
        raise Unsupported(*PACKED)
    x, first, weights, has_biases, depth, dropout, training, is_bidirectional, is_batch_first = arguments
    directions, count = 1 + is_bidirectional, 4 if has_biases else 2
    has_projections = len(weights) != depth * directions * count
    if func not in (torch.lstm, torch.gru) or has_projections or _is_transformed() or not has_value(x):
        with without_onednn():
            return func(*arguments)

    x, lasts = x.transpose(0, 1) if is_batch_first else x, []
    for layer in range(depth):
        x, outputs = F.dropout(x, dropout, training and layer > 0), []
        for direction in range(directions):
            place = layer * directions + direction
            states = [each[place] for each in (first if func is torch.lstm else [first])]
            own = weights[place * count : (place + 1) * count]
            output, *last = _one_direction(recorder, func, x, states, own, direction > 0)
            outputs.append(output)
            lasts.append(last)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*lasts, strict=True))
